package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/transport"

	"channeld.io/channeld/internal/daemon"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile"
	"channeld.io/channeld/internal/source"
)

const defaultPruneLimit = 50

func addSourceFlags(flags *pflag.FlagSet, options *source.Options) {
	flags.BoolVar(&options.AllowHTTP, "allow-http", false, "fetch plain http:// URLs of other hosts than this one")
	flags.StringVar(&options.TokenFile, "token-file", "", "a `file` with a bearer token for the source's host, read for each fetch")
	flags.StringVar(&options.CAFile, "ca-file", "", "a PEM `file` of authorities to trust for URLs, besides the system's")
}

// target is a source and the cluster that it is for.
type target struct {
	sourceOptions source.Options
	options       reconcile.Options
	connection    *live.Connection
	source        *source.Source
}

func (t *target) addFlags(command *cobra.Command) {
	flags := command.Flags()
	addSourceFlags(flags, &t.sourceOptions)
	t.options.PruneLimit = defaultPruneLimit
	flags.Var(percentage{&t.options.PruneLimit}, "prune-limit", "hold the deletes if more than 10 objects and more than this share of the channel would go")
	flags.BoolVar(&t.options.Adopt, "adopt", false, "take objects that belong to another channel, a Helm release or an Argo CD application")
}

// open makes the clients, and no request.
func (t *target) open(a *app, location string, wrappers ...transport.WrapperFunc) (err error) {
	t.sourceOptions.KubernetesVersion = func(ctx context.Context) (string, error) { return t.connection.KubernetesVersion(ctx) }
	if t.source, err = source.New(location, t.sourceOptions); err != nil {
		return usage("%w", err)
	}
	t.options.Channel, t.options.Named = a.channel, a.channel != ""
	t.options.StateNamespace, t.options.Namespace, t.options.Progress = a.stateNamespace, a.namespace, a.out.progress
	t.connection, err = a.connect(wrappers...)
	return err
}

// read is how a command that runs once begins: it reads the source while it asks
// the cluster what it serves, and then knows the channel's name.
func (t *target) read(ctx context.Context, a *app, location string) error {
	if err := t.open(a, location); err != nil {
		return err
	}
	reached := make(chan error)
	go func() {
		_, err := t.connection.Catalog(ctx)
		reached <- err
	}()
	t.source.Read(ctx)
	err := cmp.Or(<-reached, context.Cause(ctx))
	if err == nil && t.options.Channel == "" {
		t.options.Channel, err = daemon.ChannelName(ctx, t.connection, a.stateNamespace, t.source)
	}
	return err
}
