package main

import (
	"context"
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	"channeld.io/channeld/internal/record"
)

func suspendCommand(a *app) *cobra.Command {
	var suspension record.Suspension
	var length time.Duration
	command := &cobra.Command{
		Use:   "suspend [ADDON]",
		Short: "Stop applying, repairing and deleting, for the channel or one addon",
		Example: `  channeld suspend
  channeld suspend dns --for 2h --reason "trying a fix by hand"`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeAddons,
		RunE: a.runE(func(ctx context.Context, args []string) error {
			if length > 0 {
				suspension.Until = time.Now().Add(length).UTC().Round(time.Second)
			}
			suspension.Reason = record.Shorten(suspension.Reason, record.LongReason)
			value, err := json.Marshal(suspension)
			if err != nil {
				return err
			} else if string(value) == "{}" {
				value = []byte("true")
			}
			return a.setControl(ctx, record.Suspend, optional(args), string(value))
		}),
	}
	addDuration(command.Flags(), &length, "for", 0, time.Second, "resume by itself after this long")
	command.Flags().StringVar(&suspension.Reason, "reason", "", "`text` for status to show")
	return command
}

func resumeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "resume [ADDON]",
		Short: "End a suspension of the channel or of one addon",
		Example: `  channeld resume
  channeld resume dns`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeAddons,
		RunE: a.runE(func(ctx context.Context, args []string) error {
			return a.setControl(ctx, record.Suspend, optional(args), "")
		}),
	}
}
