package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"channeld.io/channeld/internal/daemon"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/render/helm"
	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/manifest"
)

func (a *app) rollbackCommand() *cobra.Command {
	convergence := daemon.NewConvergence()
	command := &cobra.Command{
		Use:   "rollback ADDON",
		Short: "Take an addon back to the good content before its present one",
		Long: `Take an addon back to the good content before its present one. It stays there until its
content in the source changes, or channeld retry. No source is needed: a daemon
does it, or this command if none is alive.`,
		Example:           "  channeld rollback dns",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeAddons,
		RunE: a.runE(func(ctx context.Context, args []string) error {
			store, state, label, err := a.recordOfAddon(ctx, args[0])
			if err != nil {
				return err
			}
			previous, err := previousContent(ctx, store, state, label)
			if err != nil {
				return err
			}
			if err := store.Set(ctx, record.RollBack.For(label), previous.Content); err != nil {
				return err
			}
			a.out.line("channel %s: addon %s goes back to revision %.12s", store.Channel, args[0], previous.Revision)

			if daemon, err := store.Lease().Holder(ctx); err != nil || daemon != "" {
				return err
			}
			work := func(ctx context.Context) error { return a.rollBack(ctx, store, state, convergence) }
			err = store.Lease().Hold(ctx, record.Command, work)
			if _, daemonIsAlive := errors.AsType[*record.BusyError](err); daemonIsAlive {
				return nil
			}
			return err
		}),
	}
	addTimeout(command.Flags(), &convergence.Timeout,
		"how long to wait for the objects to be applied, if no daemon is alive")
	return command
}

func previousContent(ctx context.Context, store *record.Store, state *record.State, label string) (record.Kept, error) {
	addon := state.Addons[label]
	previous, found := addon.Rollback.Previous()
	suspension, suspended := store.Controls().Suspended(label, time.Now())
	switch {
	case addon.Rollback == nil:
		const advice = "ask for that with rollbackAfter, the annotation " +
			manifest.RollbackAfterAnnotation + " or --rollback-after"
		return previous, fmt.Errorf("nothing of addon %s is kept: %s", addon.Name, advice)
	case !found:
		return previous, fmt.Errorf("addon %s has no good content before its present one", addon.Name)
	case suspended:
		return previous, fmt.Errorf("addon %s is %s: resume it first", addon.Name, suspension)
	}
	content, err := kept.Store{Record: store}.Get(ctx, previous)
	if err != nil {
		const format = "the Secrets that keep addon %s at revision %.12s: %w"
		return previous, fmt.Errorf(format, addon.Name, previous.Revision, err)
	}
	needed, err := content.NeededSecrets()
	for id, found := range store.Connection.LookUp(ctx, needed) {
		if found.Object == nil && found.Err == nil {
			const format = "revision %.12s of addon %s needs %s, which is gone, and no Secret's values are kept: " +
				"create it again, or revert the commit"
			return previous, fmt.Errorf(format, previous.Revision, addon.Name, id)
		}
	}
	return previous, err
}

// rollBack runs passes without a source. Such passes apply only kept contents, and leave everything else as it is.
func (a *app) rollBack(
	ctx context.Context, store *record.Store, state *record.State, convergence *daemon.Convergence,
) error {
	engine := reconcile.Start(ctx, store.Connection, env.Options{
		Channel:        store.Channel,
		Named:          true,
		StateNamespace: store.Namespace,
		Variables:      state.Variables,
		Rendering:      &helm.Cluster{Reader: &live.Reader{Connection: store.Connection}, Record: &helm.Record{}},
		PruneLimit:     defaultPruneLimit,
		Watch:          true,
		DiagnoseAfter:  diagnoseAfter,
	}, reconcile.Driver{Notify: convergence.Notify})
	defer engine.Stop()
	unread := &revision.Revision{
		Err:      plan.ErrUnread,
		Location: source.Location{Shown: state.Source, Query: state.Query},
		Inputs:   &source.Inputs{},
	}
	convergence.Watching, convergence.Waiting = true, a.out.waiting
	convergence.Pass = func(_ context.Context, round daemon.Round) *result.Result {
		return engine.Pass(reconcile.Request{Revision: unread, Retry: round.Retry})
	}
	r := convergence.Converge(ctx)
	a.printResult(store.Channel, r)
	r.Outcomes = slices.DeleteFunc(r.Outcomes, func(o result.Outcome) bool { return o.Action == result.RolledBack })
	return exitFor(r)
}
