package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"channeld.io/channeld/internal/base/printable"
	"channeld.io/channeld/internal/base/suggest"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/report/fleet"
	"channeld.io/channeld/internal/report/status"
)

// fleetFlags choose the contexts of a kubeconfig.
type fleetFlags struct {
	all      bool
	contexts []string
	timeout  time.Duration
}

func (f *fleetFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&f.all, "all-contexts", false, "show every context of the kubeconfig")
	flags.StringSliceVar(&f.contexts, "contexts", nil, "show the contexts with these `names`, such as staging,prod")
	addDuration(flags, &f.timeout, "request-timeout", 2500*time.Millisecond, time.Millisecond,
		"how long each of several clusters has to answer")
	command.MarkFlagsMutuallyExclusive("all-contexts", "contexts")
}

func (f *fleetFlags) given(command *cobra.Command) bool {
	return f.all || command.Flags().Changed("contexts")
}

// clusters returns the contexts that the flags choose. If several is false, it returns the context that kubectl
// would use.
func (a *app) clusters(f fleetFlags, several bool) ([]fleet.Cluster, fleet.Query, error) {
	query := fleet.Query{Channel: a.channel, StateNamespace: a.stateNamespace, Timeout: f.timeout}
	kubeconfig, err := a.loadingRules().Load()
	if err != nil {
		return nil, query, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	known, names := slices.Sorted(maps.Keys(kubeconfig.Contexts)), f.contexts
	switch {
	case several && a.context != "":
		return nil, query, usage("--context names one cluster: leave it out, or put it in --contexts")
	case f.all:
		names = known
	case several && len(names) == 0:
		return nil, query, usage("--contexts is empty: is a variable unset?")
	case !several:
		names = []string{cmp.Or(a.context, kubeconfig.CurrentContext)}
	}
	if len(known) == 0 || len(names) == 0 {
		return nil, query, usage("there is no context to show: set KUBECONFIG, or pass --kubeconfig")
	}

	var clusters []fleet.Cluster
	for i, name := range names {
		if kubeconfig.Contexts[name] == nil {
			return nil, query, usage("the kubeconfig has no context %q%s", name, suggest.Near(name, known))
		}
		connect := sync.OnceValues(func() (*live.Connection, error) {
			overrides := &clientcmd.ConfigOverrides{}
			return a.connectTo(clientcmd.NewNonInteractiveClientConfig(*kubeconfig, name, overrides, a.loadingRules()))
		})
		if slices.Index(names, name) == i {
			clusters = append(clusters, fleet.Cluster{Context: name, Connect: connect})
		}
	}
	return clusters, query, nil
}

// showFleetStatus is the status command for several contexts.
func showFleetStatus(ctx context.Context, a *app, flags statusFlags) error {
	clusters, query, err := a.clusters(flags.fleet, true)
	if err != nil {
		return err
	}
	var f fleet.Fleet
	if flags.wait {
		var ready atomic.Int64
		showProgress := func() { a.out.progress("waiting", int(ready.Add(1)), len(clusters)) }
		f, err = fleet.Wait(ctx, clusters, query, flags.goal, flags.timeout, showProgress)
	} else {
		f = fleet.Read(ctx, clusters, query)
		unread := slices.DeleteFunc(slices.Clone(f.Rows), func(row fleet.Row) bool {
			return row.Status != nil || row.Trouble == fleet.Empty
		})
		if len(unread) > 0 {
			err = fmt.Errorf("%s could not be read", count(len(unread), "cluster"))
		}
	}
	if addon := flags.goal.Addon; addon != "" {
		for _, row := range f.Rows {
			row.Only(addon)
		}
	}
	if flags.output.name != "" {
		return errors.Join(err, printEncoded(a.out, flags.output, f))
	}
	return errors.Join(err, a.out.fleet(f))
}

func (p *printer) fleet(f fleet.Fleet) error {
	p.clear()
	addons := f.Addons()
	table := tabwriter.NewWriter(p, 0, 0, 3, ' ', 0)
	heading := []string{"CLUSTER", "CHANNEL", p.paint(plain, "REVISION")}
	for _, addon := range addons {
		heading = append(heading, p.paint(plain, printable.Line(addon)))
	}
	fmt.Fprintln(table, strings.Join(heading, "\t"))
	for _, row := range f.Rows {
		fmt.Fprintln(table, strings.Join(p.fleetCells(row, addons), "\t"))
	}
	err := table.Flush()

	separator := sync.OnceFunc(func() { p.line("") })
	for _, row := range f.Rows {
		if row.Message != "" {
			separator()
			p.line("%s: %s", row.Context, row.Message)
		}
		for _, problem := range row.Urgent() {
			separator()
			p.line("%s: %s: %s", row.Context, problem.Type, problem.Message)
		}
	}
	return err
}

// fleetCells returns the cells of one row. It colours every cell after the second, because the table counts the
// colour escapes as width, so all cells of a column need them.
func (p *printer) fleetCells(row fleet.Row, addons []string) []string {
	s := cmp.Or(row.Status, &status.Status{Channel: "-"})
	revision := p.paint(plain, fmt.Sprintf("%.12s", printable.Line(cmp.Or(s.Revision, "-"))))
	switch {
	case row.Status == nil:
		revision = p.paint(red, string(row.Trouble))
	case row.Behind != "":
		revision = p.paint(yellow, fmt.Sprintf("%.12s (behind)", printable.Line(s.Revision)))
	}
	cells := []string{printable.Line(row.Context), printable.Line(s.Channel), revision}
	for _, name := range addons {
		cells = append(cells, p.phase(cmp.Or(s.Addon(name), &status.Addon{State: "-"}).State))
	}
	return cells
}
