package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"channeld.io/channeld/internal/daemon"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
)

const massPruneHelp = "lift the brakes on an empty or wholly new source, on emptied files and on mass deletes"

// diagnoseAfter is short, so that even with a short --timeout the error says why an object is unready.
const diagnoseAfter = 2 * time.Second

func (a *app) syncCommand() *cobra.Command {
	var t target
	convergence := daemon.NewConvergence()
	command := &cobra.Command{
		Use:   "sync SOURCE",
		Short: "Make the cluster equal to SOURCE, once",
		Long: `Apply what is new, changed or drifted, delete what has left SOURCE, and exit.
SOURCE is a directory, a channel file, a manifest or a .tar.gz, the URL of such a file,
a git repository, an oci:// artifact or an s3:// key or prefix.
For a dry run, see diff.`,
		Example: `  channeld sync ./addons
  channeld sync ./addons --wait --timeout 10m`,
		Args: cobra.ExactArgs(1),
		RunE: a.runE(func(ctx context.Context, args []string) error {
			if err := t.read(ctx, a, args[0]); err != nil {
				return err
			}
			return a.sync(ctx, &t, convergence)
		}),
	}
	t.addFlags(command)
	t.addRollbackFlag()
	flags := command.Flags()
	flags.BoolVar(&convergence.Wait, "wait", false, "also wait until everything is healthy, and what was deleted is gone")
	addTimeout(flags, &convergence.Timeout, "how long to wait for health, and for addons that others depend on")
	flags.BoolVar(&t.options.AllowMassPrune, "allow-mass-prune", false, massPruneHelp)
	addDuration(flags, &t.options.PruneDelay, "prune-delay", 0, 0,
		"delete an object only once it has been missing from the source for this long")
	return command
}

func (a *app) sync(ctx context.Context, t *target, convergence *daemon.Convergence) error {
	c := t.latest.Channel
	needsHealth := func(addon *channel.Addon) bool { return addon.Wait || len(addon.DependsOn) > 0 }
	t.options.Watch = c != nil && (convergence.Wait || slices.ContainsFunc(c.Addons, needsHealth))
	t.options.DiagnoseAfter = diagnoseAfter
	var longestTrial time.Duration
	for _, addon := range cmp.Or(c, &channel.Channel{}).Addons {
		after, _ := rollback.TrialLength(addon, t.options.RollbackAfter, nil)
		longestTrial = max(longestTrial, after)
	}
	t.options.Watch = t.options.Watch || longestTrial > 0
	// The default timeout grows by the longest trial, so that the command does not end just before a rollback.
	if !t.command.Flags().Changed("timeout") {
		convergence.Timeout += longestTrial
	}
	convergence.Waiting = a.out.waiting
	name := t.options.Channel
	store := record.Store{Connection: t.connection, Namespace: a.stateNamespace, Channel: name}
	err := store.Lease().Hold(ctx, record.Command, func(ctx context.Context) error {
		// The previous holder of the Lease may have generated and saved values for the same charts in the meantime.
		if t.options.Rendering.HasGenerated() {
			t.options.Rendering.Record.Forget()
			t.renderAgain(ctx)
		}
		converge := func() *result.Result {
			engine := t.start(ctx, convergence)
			defer engine.Stop()
			return t.converge(ctx, engine, convergence)
		}
		r := converge()
		// The record has shown that an addon is on trial. A trial needs health checks, so run again with watches.
		if r.Unjudged && r.Err == nil {
			t.options.Watch = true
			r, _ = converge().After(r)
		}
		a.printResult(name, r)
		if degraded := r.Count(result.Degraded); convergence.Wait && degraded > 0 && r.Err == nil {
			return fmt.Errorf("%s degraded", count(degraded, "object"))
		}
		return exitFor(r)
	})
	if busy, ok := errors.AsType[*record.BusyError](err); ok {
		return fmt.Errorf("%w: change its source, or run %s", busy, a.commandFor(name, "resync"))
	}
	return err
}
