package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/transport"

	"channeld.io/channeld/internal/daemon"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/render/helm"
	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/manifest"
)

const defaultPruneLimit = 50

func addSourceFlags(flags *pflag.FlagSet, options *source.Options) {
	flags.BoolVar(&options.AllowHTTP, "allow-http", false, "fetch plain http:// URLs of other hosts than this one")
	flags.StringVar(&options.TokenFile, "token-file", "",
		"a `file` with a token for the source's host, read for each fetch")
	flags.StringVar(&options.CAFile, "ca-file", "", "a PEM `file` of authorities to trust for URLs, besides the system's")
	flags.StringVar(&options.SSHKeyFile, "ssh-key-file", "",
		"a `file` with the private key for git over SSH (default: your ssh-agent)")
	flags.StringVar(&options.KnownHostsFile, "known-hosts-file", "",
		"a `file` with the keys of the SSH hosts to trust (default: ~/.ssh/known_hosts)")
}

func addSkipSecrets(flags *pflag.FlagSet, options *revision.Options) {
	flags.BoolVar(&options.SkipSecrets, "skip-secrets", false,
		"decrypt nothing and read no Secret, and say what that leaves out")
}

// target is a source and the cluster that it is for.
type target struct {
	command     *cobra.Command
	loadOptions revision.Options
	variables   variableFlags
	options     env.Options
	connection  *live.Connection
	// loader and latest are set only by commands that run once. The daemon has its own loader.
	loader *revision.Loader
	latest *revision.Revision
}

func (t *target) addFlags(command *cobra.Command) {
	t.command = command
	flags := command.Flags()
	addSourceFlags(flags, &t.loadOptions.Source)
	t.variables.addTo(flags)
	flags.BoolVar(&t.options.NoVariables, "no-vars", false, "go on without variables, in a channel that has had some")
	command.MarkFlagsMutuallyExclusive("no-vars", "var")
	command.MarkFlagsMutuallyExclusive("no-vars", "vars-from")
	t.options.PruneLimit = defaultPruneLimit
	flags.Var(percentage{&t.options.PruneLimit}, "prune-limit",
		"hold the deletes if more than 10 objects and more than this share of the channel would go")
	flags.BoolVar(&t.options.Adopt, "adopt", false,
		"take objects that belong to another channel, a Helm release or an Argo CD application")
}

// addRollbackFlag adds --rollback-after, which only the commands that write have.
func (t *target) addRollbackFlag() {
	addDuration(t.command.Flags(), &t.options.RollbackAfter, "rollback-after", 0, manifest.ShortestRollbackAfter,
		"roll back any addon whose new content fails, or stays unhealthy with no progress for this long")
}

// connect creates the clients. It makes no request.
func (t *target) connect(a *app, wrappers ...transport.WrapperFunc) (err error) {
	t.options.Channel, t.options.Named = a.channel, a.channel != ""
	t.options.StateNamespace = a.stateNamespace
	// Without the flag, the channel keeps the namespace that it has had.
	if t.command.Flags().Changed("namespace") {
		t.options.Namespace = a.namespace
	}
	t.loadOptions.Variables, err = t.variables.variables()
	if err != nil {
		return usage("%w", err)
	}
	t.options.Variables = origins(t.loadOptions.Variables)
	t.connection, err = a.connect(wrappers...)
	if err != nil {
		return err
	}
	t.connection.WithoutSecrets = t.loadOptions.SkipSecrets
	muteKustomize()
	t.options.Rendering = &helm.Cluster{
		Reader: &live.Reader{Connection: t.connection},
		Record: &helm.Record{
			Connection:     t.connection,
			StateNamespace: a.stateNamespace,
			Channel:        a.channel,
			Namespace:      t.options.Namespace,
		},
	}
	t.loadOptions.Cluster = t.options.Rendering
	return nil
}

// read is the first step of a command that runs once. It loads the source and runs API discovery at the same time, and
// then determines the channel's name.
func (t *target) read(ctx context.Context, a *app, location string) error {
	collectGarbageRarely()
	if err := t.connect(a); err != nil {
		return err
	}
	loader, err := revision.NewLoader(location, t.loadOptions)
	if err != nil {
		return usage("%w", err)
	}
	t.loader, t.options.Progress = loader, a.out.progress
	reached := make(chan error)
	go func() {
		_, err := t.connection.Catalog(ctx)
		reached <- err
	}()
	t.latest = loader.Load(ctx, source.Poll)
	err = cmp.Or(<-reached, context.Cause(ctx))
	if err == nil && t.options.Channel == "" {
		t.options.Channel, err = daemon.ChannelName(ctx, t.connection, a.stateNamespace, t.latest)
	}
	return err
}

// start returns an engine for a command's passes.
func (t *target) start(ctx context.Context, convergence *daemon.Convergence) *reconcile.Engine {
	convergence.Watching = t.options.Watch
	return reconcile.Start(ctx, t.connection, t.options, reconcile.Driver{Notify: convergence.Notify})
}

// converge runs passes until another pass would make no progress.
func (t *target) converge(
	ctx context.Context, engine *reconcile.Engine, convergence *daemon.Convergence,
) *result.Result {
	convergence.Pass = func(ctx context.Context, round daemon.Round) *result.Result {
		if round.Reload {
			t.latest = t.loader.Load(ctx, source.Poll)
		}
		r := engine.Pass(reconcile.Request{Revision: t.latest, Retry: round.Retry, Fresh: t.options.Writes()})
		// A chart may render differently because of what the pass has written, such as a new CRD.
		isChange := func(o result.Outcome) bool { return o.Action.Changes() }
		wrote := t.options.Writes() && slices.ContainsFunc(r.Outcomes, isChange)
		if r.Err == nil && (wrote && t.options.Rendering.Used() || r.Next[result.Reload].Now) && t.renderAgain(ctx) {
			r.Schedule(result.Everything, result.Next{Now: true})
		}
		return r
	}
	return convergence.Converge(ctx)
}

// renderAgain loads the source again, with fresh answers from the cluster. It reports whether the revision has
// changed.
func (t *target) renderAgain(ctx context.Context) bool {
	t.options.Rendering.Reader.Forget()
	before := t.latest
	t.latest = t.loader.Load(ctx, source.Poll)
	return t.latest != before
}
