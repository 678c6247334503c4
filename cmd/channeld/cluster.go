package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // as in kubectl
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"

	"channeld.io/channeld/internal/base/printable"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/record"
)

var errNoChannel = errors.New("there is no channel")

// connect finds the cluster as kubectl does. Unlike kubectl, it does not try localhost:8080 when no cluster is
// configured.
func (a *app) connect(wrappers ...transport.WrapperFunc) (*live.Connection, error) {
	overrides := &clientcmd.ConfigOverrides{CurrentContext: a.context}
	return a.connectTo(clientcmd.NewNonInteractiveDeferredLoadingClientConfig(a.loadingRules(), overrides), wrappers...)
}

func (a *app) loadingRules() *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = a.kubeconfig, nil
	return rules
}

func (a *app) connectTo(
	kubeconfig clientcmd.ClientConfig, wrappers ...transport.WrapperFunc,
) (*live.Connection, error) {
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured, and this is not a Pod: set KUBECONFIG, or pass --kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if a.as != "" { // The in-cluster configuration would ignore a kubeconfig override.
		config.Impersonate.UserName = a.as
	}
	config.ServerName = cmp.Or(a.tlsServerName, config.ServerName)
	config.UserAgent, config.WarningHandlerWithContext = "channeld/"+buildVersion(), &applier.Warnings{}
	if a.verbosity >= maxVerbosity {
		wrappers = append(wrappers, func(next http.RoundTripper) http.RoundTripper {
			return transport.NewDebuggingRoundTripper(next, transport.DebugURLTiming)
		})
	}
	config.Wrap(transport.Wrappers(wrappers...))
	return live.Connect(config)
}

// store returns the record of --channel, or of the cluster's only channel.
func (a *app) store(ctx context.Context) (*record.Store, error) {
	connection, err := a.connect()
	if err != nil {
		return nil, err
	}
	store := &record.Store{Connection: connection, Namespace: a.stateNamespace, Channel: a.channel}
	if a.channel != "" {
		return store, nil
	}
	states, err := record.Channels(ctx, connection, a.stateNamespace)
	names := slices.Sorted(maps.Keys(states))
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0:
		return nil, fmt.Errorf("%w with a record in namespace %s: "+
			"none has been synced, or it has another --state-namespace", errNoChannel, a.stateNamespace)
	case len(names) > 1:
		return nil, usage("the cluster has several channels: pass --channel with one of %s", strings.Join(names, ", "))
	default:
		store.Channel = names[0]
		return store, nil
	}
}

// commandFor returns a command line with the flags that reach the same cluster and channel as the running command.
func (a *app) commandFor(channel, arguments string) string {
	line := "channeld " + arguments + " --channel " + channel
	flags := []struct{ name, value, preset string }{
		{"state-namespace", a.stateNamespace, "kube-system"},
		{"kubeconfig", a.kubeconfig, ""},
		{"context", a.context, ""},
	}
	for _, flag := range flags {
		if flag.value != flag.preset {
			line += " " + printable.Command("--"+flag.name, flag.value)
		}
	}
	return line
}

func resolveKinds(ctx context.Context, connection *live.Connection, names []string) ([]schema.GroupKind, error) {
	catalog, err := connection.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	var kinds []schema.GroupKind
	for _, name := range names {
		kind, err := catalog.Resolve(strings.TrimSpace(name))
		if err != nil {
			return nil, usage("--kinds: %w", err)
		}
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds, nil
}
