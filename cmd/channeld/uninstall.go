package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"channeld.io/channeld/internal/daemon"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/uninstall"
	"channeld.io/channeld/internal/record"
)

func uninstallCommand(a *app) *cobra.Command {
	var removal uninstall.Uninstall
	var selector string
	convergence := daemon.NewConvergence()
	convergence.Finish = true
	command := &cobra.Command{
		Use:   "uninstall ADDON... | --all | --selector LABELS",
		Short: "Remove addons from the cluster",
		Long: `Delete every object of some addons, under the guards. No source is needed,
and neither a suspension nor disabled pruning stops it. If it is interrupted, run it again.`,
		Example: `  channeld uninstall dashboard --dry-run
  channeld uninstall dashboard --wait
  channeld uninstall --all --keep-objects`,
		ValidArgsFunction: a.completeAddons,
	}
	command.RunE = a.runE(func(ctx context.Context, args []string) (err error) {
		bySelector := command.Flags().Changed("selector")
		removal.Addons = args
		if len(args) > 0 && (removal.All || bySelector) || len(args) == 0 && removal.All == bySelector {
			return usage("name the addons, or pass --all, or pass --selector: one of the three")
		}
		if bySelector {
			removal.Selector, err = parseSelector(selector)
			if err != nil {
				return err
			}
		}
		return uninstallAddons(ctx, a, &removal, convergence)
	})
	flags := command.Flags()
	flags.BoolVar(&removal.All, "all", false, "remove every addon, and then the channel's record")
	flags.StringVarP(&selector, "selector", "l", "",
		"remove the addons whose selector in the channel file matches these `labels`")
	flags.BoolVar(&convergence.Wait, "wait", false, "return only when the objects are really gone")
	addTimeout(flags, &convergence.Timeout, "how long to wait for objects to go")
	flags.BoolVar(&removal.KeepObjects, "keep-objects", false,
		"take channeld's marks off and leave the objects as they are")
	flags.StringArrayVar(&removal.Finalizers, "remove-finalizer", nil,
		"strip the finalizer with this `name` from the objects that are deleted")
	flags.BoolVar(&removal.DryRun, "dry-run", false, "say what would happen, and write nothing")
	command.MarkFlagsMutuallyExclusive("keep-objects", "remove-finalizer")
	return command
}

func parseSelector(text string) (labels.Selector, error) {
	if strings.TrimSpace(text) == "" {
		return nil, usage("--selector is empty, which would match everything")
	}
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, usage("--selector: %w", err)
	}
	return selector, nil
}

func uninstallAddons(ctx context.Context, a *app, removal *uninstall.Uninstall, convergence *daemon.Convergence) error {
	store, err := a.store(ctx)
	if errors.Is(err, errNoChannel) && removal.All {
		a.out.line("nothing to do: %v", err)
		return nil
	} else if err != nil {
		return err
	}
	removal.Store, removal.Progress = store, a.out.progress
	convergence.Waiting = a.out.waiting
	convergence.Pass = func(ctx context.Context, _ daemon.Round) *result.Result { return removal.Pass(ctx) }
	if removal.DryRun {
		removal.Daemon, err = store.Lease().Holder(ctx)
		if err != nil {
			return err
		}
		r := removal.Pass(ctx)
		a.out.previewing = true
		a.printResult(store.Channel, r)
		return exitFor(r)
	}
	work := func(ctx context.Context) error {
		r := convergence.Converge(ctx)
		a.printResult(store.Channel, r)
		return exitFor(r)
	}
	err = store.Lease().Hold(ctx, record.Command, work)
	if busy, ok := errors.AsType[*record.BusyError](err); ok {
		removal.Daemon = busy.Holder
		return work(ctx)
	}
	if err != nil || !removal.All {
		return err
	}
	// The record is deleted last. If this run is interrupted, the record tells the next run what to finish.
	if err := store.Lease().Delete(ctx); err != nil {
		return err
	}
	if err := store.Delete(ctx); err != nil {
		return err
	}
	a.out.line("channel %s is removed", store.Channel)
	return nil
}
