package main

import (
	"context"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"channeld.io/channeld/internal/base/phrase"
	"channeld.io/channeld/internal/base/printable"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/status"
)

func historyCommand(a *app) *cobra.Command {
	var output format
	command := &cobra.Command{
		Use:   "history [ADDON]",
		Short: "Show what the last revisions have changed, and how that ended",
		Example: `  channeld history
  channeld history dns -o json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeAddons,
		RunE: a.runE(func(ctx context.Context, args []string) error {
			store, err := a.store(ctx)
			if err != nil {
				return err
			}
			s, err := status.Read(ctx, store, "")
			if err != nil {
				return err
			}
			// An addon that has been removed still has a history.
			history := s.History(optional(args))
			if err := s.Find(optional(args)); err != nil && len(args) > 0 && len(history) == 0 {
				return err
			}
			if output.name != "" {
				return printEncoded(a.out, output, history)
			}
			return a.out.history(history)
		}),
	}
	output.addTo(command, "print the history as json or yaml")
	return command
}

func (p *printer) history(history []record.Revision) error {
	if len(history) == 0 {
		p.line("No change has been recorded yet.")
		return nil
	}
	table := tabwriter.NewWriter(p, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "TIME\tREVISION\tADDON\t%s\tCHANGES\n", p.paint(plain, "STATE"))
	for _, revision := range history {
		head := fmt.Sprintf("%s\t%.12s", revision.Time.Local().Format(time.DateTime), printable.Line(revision.ID))
		for _, addon := range revision.Addons {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n",
				head, printable.Line(addon.Name), p.phase(addon.State), printable.Line(addon.Summary()))
			head = "\t"
			if addon.Cause != "" {
				fmt.Fprintf(table, "\t\t\t%s\t%s\n", p.paint(plain, ""), printable.Line(addon.Cause))
			}
		}
		if revision.Omitted > 0 {
			fmt.Fprintf(table, "%s\t%s\t%s\t\n", head, phrase.AndMore(revision.Omitted), p.paint(plain, ""))
		}
	}
	return table.Flush()
}
