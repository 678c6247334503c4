package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	k8sduration "k8s.io/apimachinery/pkg/util/duration"

	"channeld.io/channeld/internal/base/phrase"
	"channeld.io/channeld/internal/base/printable"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/status"
)

type statusFlags struct {
	output  format
	wait    bool
	goal    status.Goal
	timeout time.Duration
	fleet   fleetFlags
}

func statusCommand(a *app) *cobra.Command {
	var s statusFlags
	command := &cobra.Command{
		Use:   "status [ADDON]",
		Short: "Show each addon's revision and state, errors and held deletes",
		Example: `  channeld status
  channeld status dns -o json
  channeld status --all-contexts
  channeld status --contexts staging-eu,staging-us --wait --revision "$(git rev-parse HEAD)"`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeAddons,
	}
	command.RunE = a.runE(func(ctx context.Context, args []string) error {
		s.goal.Addon, s.goal.Revision = optional(args), strings.TrimPrefix(s.goal.Revision, "sha256:")
		err := status.CheckRevision(s.goal.Revision)
		switch {
		case err != nil:
			return usage("--revision: %w", err)
		case s.goal.Revision == "" && command.Flags().Changed("revision"):
			return usage("--revision is empty, and any would do: is a variable unset?")
		case s.goal.Revision != "" && !s.wait:
			return usage("--revision goes with --wait")
		case s.goal.Good && !s.wait:
			return usage("--good goes with --wait")
		case s.fleet.given(command):
			return showFleetStatus(ctx, a, s)
		}
		return showStatus(ctx, a, s)
	})
	s.output.addTo(command, "print the status as json or yaml")
	s.fleet.addTo(command)
	flags := command.Flags()
	flags.BoolVar(&s.wait, "wait", false, "return once everything is applied and healthy")
	flags.StringVar(&s.goal.Revision, "revision", "",
		"with --wait, the `commit` or revision to wait for, or its beginning")
	flags.BoolVar(&s.goal.Good, "good", false, "with --wait, also wait until no addon can be rolled back any more")
	addTimeout(flags, &s.timeout, "how long --wait waits")
	return command
}

func showStatus(ctx context.Context, a *app, flags statusFlags) error {
	store, err := a.store(ctx)
	if err != nil {
		return err
	}
	var current *status.Status
	if flags.wait {
		current, err = status.Wait(ctx, store, flags.goal, flags.timeout, a.out.readiness)
	} else {
		current, err = status.Read(ctx, store, flags.goal.Addon)
	}
	if current == nil {
		return err
	}
	return errors.Join(err, a.printStatus(current, flags.output))
}
func (p *printer) readiness(s *status.Status) {
	isUnready := func(addon status.Addon) bool { return addon.State != record.Ready }
	ready := slices.DeleteFunc(slices.Clone(s.Addons), isUnready)
	p.progress("waiting", len(ready), len(s.Addons))
}

var phaseColours = map[record.Phase]colour{
	record.Ready: green, record.Applied: green, record.Failed: red, record.Degraded: red, record.RolledBack: red,
	record.Progressing: yellow, record.Waiting: yellow, record.Suspended: yellow, record.Leaving: yellow,
}

func (a *app) printStatus(s *status.Status, output format) error {
	out := a.out
	out.clear()
	if output.name != "" {
		return printEncoded(out, output, s)
	}
	out.line("Channel:  %s", s.Channel)
	out.line("Source:   %s", s.Source)
	out.line("Revision: %s", cmp.Or(s.Revision, "none"))
	out.line("Writer:   %s", cmp.Or(s.Daemon, "no daemon is alive; this is how the last pass left things"))
	for _, control := range s.Controls {
		out.line("Control:  %s", control)
	}
	// The table counts colour escapes as width, so every cell of a coloured column gets them.
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\nADDON\tREVISION\t%s\tOBJECTS\tHELD\tAGE\n", out.paint(plain, "STATE"))
	for _, addon := range s.Addons {
		age := "-"
		if !addon.Changed.IsZero() {
			age = k8sduration.HumanDuration(max(0, time.Since(addon.Changed)))
		}
		state := out.phase(addon.State)
		name, revision := printable.Line(addon.Name), printable.Line(cmp.Or(addon.Revision, "-"))
		fmt.Fprintf(table, "%s\t%.12s\t%s\t%d\t%d\t%s\n", name, revision, state, addon.Objects, addon.Held, age)
	}
	err := table.Flush()
	if len(s.Problems) > 0 {
		out.line("")
	}
	for _, problem := range s.Problems {
		out.outcome(problem.Type, problem.Message)
	}
	for _, addon := range s.Addons {
		if !addon.GoodAt.IsZero() {
			out.outcome(result.Notice, "addon "+addon.Name+" is on trial until "+addon.GoodAt.Local().Format(time.DateTime))
		}
	}
	if s.OmittedProblems > 0 {
		out.line("%s, which the record has no room for: see the log, or channeld diff", phrase.AndMore(s.OmittedProblems))
	}
	failing := slices.ContainsFunc(s.Problems, func(p status.Problem) bool { return p.Type == result.Failed })
	a.printHold(s.Channel, s.Hold, failing)
	return err
}

// completeAddons completes the names of addons from the record.
func (a *app) completeAddons(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), 3*time.Second)
	defer cancel()
	var names []string
	if _, state, err := a.record(ctx); err == nil {
		for _, addon := range state.Addons {
			names = append(names, printable.Line(addon.Name))
		}
	}
	slices.Sort(names)
	return names, cobra.ShellCompDirectiveNoFileComp
}
