package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"channeld.io/channeld/internal/record"
)

func retryCommand(a *app) *cobra.Command {
	var redraw bool
	command := &cobra.Command{
		Use:   "retry ADDON",
		Short: "Try again what has failed in an addon, or has been rolled back",
		Long: `Run an addon's failed Jobs and hooks again, and retry its failed applies now.
If it is rolled back, apply the source's content again.
A Job that is marked to keep stays. A rollout that has failed needs a fix in the source.`,
		Example:           "  channeld retry database",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeAddons,
		RunE: a.runE(func(ctx context.Context, args []string) error {
			store, _, label, err := a.recordOfAddon(ctx, args[0])
			if err != nil {
				return err
			}
			request := time.Now().UTC().Format(time.RFC3339Nano)
			if redraw {
				request = record.RegeneratePrefix + request
			}
			return a.request(ctx, store, record.Retry.For(label), request, "a retry of addon "+args[0]+" is requested")
		}),
	}
	command.Flags().BoolVar(&redraw, "redraw", false,
		"also draw its charts' certificates again, and all their random values if those have been lost")
	return command
}
