package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"channeld.io/channeld/internal/record"
)

func pruneCommand(a *app) *cobra.Command {
	return group("prune", "Control what is deleted", "  channeld prune disable dns",
		pruneSwitch(a, "enable", "Let what has left the source be deleted again", ""),
		pruneSwitch(a, "disable", "Hold all pruning, of the channel or one addon, and go on applying", record.Disabled),
		pruneConfigureCommand(a), pruneApproveCommand(a))
}

func pruneSwitch(a *app, verb, short, value string) *cobra.Command {
	return &cobra.Command{
		Use:               verb + " [ADDON]",
		Short:             short,
		Example:           fmt.Sprintf("  channeld prune %s\n  channeld prune %[1]s dns", verb),
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeAddons,
		RunE: a.runE(func(ctx context.Context, args []string) error {
			return a.setControl(ctx, record.Pruning, optional(args), value)
		}),
	}
}

func pruneConfigureCommand(a *app) *cobra.Command {
	var names []string
	command := &cobra.Command{
		Use:   "configure --kinds KIND,...",
		Short: "Limit pruning to some kinds",
		Example: `  channeld prune configure --kinds ConfigMap,Deployment
  channeld prune configure --kinds ""`,
		Args: cobra.NoArgs,
		RunE: a.runE(func(ctx context.Context, _ []string) error {
			store, state, err := a.record(ctx)
			if err != nil {
				return err
			}
			kinds, err := resolveKinds(ctx, store.Connection, names)
			if err != nil {
				return err
			}
			return a.set(ctx, store, state, record.PruneKinds, record.JoinKinds(kinds))
		}),
	}
	command.Flags().StringSliceVar(&names, "kinds", nil, "the only `kinds` to prune; empty for all")
	cobra.CheckErr(command.MarkFlagRequired("kinds"))
	return command
}

func pruneApproveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "approve HOLD",
		Short: "Release the deletes that brakes hold",
		Long: `Release the deletes that brakes hold. HOLD, which status and sync print, stands
for exactly those objects: if the set has changed since, nothing is released.`,
		Example: "  channeld prune approve 3f9a1c07be52",
		Args:    cobra.ExactArgs(1),
		RunE: a.runE(func(ctx context.Context, args []string) error {
			store, state, err := a.record(ctx)
			switch {
			case err != nil:
				return err
			case state.Hold == "":
				return errors.New("no brake holds a delete: nothing is released")
			case state.Hold != args[0]:
				statusLine := a.commandFor(store.Channel, "status")
				return fmt.Errorf("%q is not what is held now, so nothing is released: see %s", args[0], statusLine)
			}
			return a.request(ctx, store, record.Approve, args[0], "the held deletes are approved")
		}),
	}
}
