package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"channeld.io/channeld/internal/record"
)

func resyncCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "resync",
		Short:   "Have the daemon read and apply everything again, as SIGHUP does",
		Example: "  channeld resync",
		Args:    cobra.NoArgs,
		RunE: a.runE(func(ctx context.Context, _ []string) error {
			store, _, err := a.record(ctx)
			if err != nil {
				return err
			}
			return a.request(ctx, store, record.Resync, time.Now().UTC().Format(time.RFC3339Nano), "a full pass is requested")
		}),
	}
}
