package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"channeld.io/channeld/internal/daemon"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/render/helm"
	"channeld.io/channeld/internal/report/review"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/channel"
)

// diffFlags are the flags that only the diff command has.
type diffFlags struct {
	readOnly bool
	base     string
	addons   []string
	output   format
}

func (a *app) diffCommand() *cobra.Command {
	var t target
	var d diffFlags
	command := &cobra.Command{
		Use:   "diff SOURCE",
		Short: "Show what sync would change, delete and hold",
		Long: `Print a unified diff of each object that sync would write, from server-side dry
runs, and then what it would delete or hold and why. Nothing is written, and the
values of Secrets are masked. With --base, compare two sources and ask no cluster.

Exit codes: 0 no difference, 1 differences, 2 failed.`,
		Example: `  channeld diff ./addons
  channeld diff ./addons --channel addons --read-only --skip-secrets -o markdown
  channeld diff ./addons --base 'file:///src/fleet//addons?ref=main'`,
		Args: cobra.ExactArgs(1),
		RunE: a.runE(func(ctx context.Context, args []string) error {
			compare := a.compareWithCluster
			if d.base != "" {
				compare = a.compareWithBase
			}
			r, base, err := compare(ctx, &t, d, args[0])
			// A CI job posts whatever is printed. So with -o, a failure is printed as part of the report.
			if _, isUsage := errors.AsType[*exit](err); isUsage || err != nil && d.output.name == "" {
				return failure(exitDiffFailed, err)
			} else if err != nil {
				r = &result.Result{Err: err}
			} else if err := review.Only(r, d.addons, cmp.Or(t.latest.Channel, &channel.Channel{}).Addons); err != nil {
				return usage("--addon: %w", err)
			}
			report := review.NewReport(t.options.Channel, base, r)
			report.SkipsSecrets = t.loadOptions.SkipSecrets
			return a.printDiff(report, r, d.output)
		}),
	}
	t.addFlags(command)
	flags := command.Flags()
	flags.BoolVar(&d.readOnly, "read-only", false, "compare without dry runs, which need the right to write")
	flags.BoolVar(&t.options.AllowMassPrune, "allow-mass-prune", false, massPruneHelp)
	flags.StringVar(&d.base, "base", "", "compare with another `source`, and not with a cluster")
	flags.StringVar(&t.loadOptions.KubeVersion, "kube-version", "",
		"with --base, the `version` of Kubernetes for charts and for kubernetesVersion")
	flags.StringArrayVar(&d.addons, "addon", nil, "show only the addon with this `name`; it repeats")
	addSkipSecrets(flags, &t.loadOptions)
	d.output.addTo(command, "print the result as json, yaml, or markdown for a pull request", "markdown")
	command.MarkFlagsMutuallyExclusive("base", "read-only")
	return command
}

func (a *app) compareWithCluster(
	ctx context.Context, t *target, d diffFlags, location string,
) (r *result.Result, base string, err error) {
	if t.loadOptions.KubeVersion != "" {
		return nil, "", usage("--kube-version goes with --base: a cluster tells its own")
	}
	if err := t.read(ctx, a, location); err != nil {
		return nil, "", err
	}
	t.options.Mode = env.DryRun
	if d.readOnly {
		t.options.Mode = env.ReadOnly
	}
	convergence := daemon.NewConvergence()
	convergence.NeverWait = true
	engine := t.start(ctx, convergence)
	defer engine.Stop()
	r = t.converge(ctx, engine, convergence)
	if t.loadOptions.SkipSecrets && r.Err == nil && t.latest.Channel != nil {
		unread := review.UnreadSecrets(t.latest.Channel, engine.Stored().Addons, engine.CheckSchema)
		r.Outcomes = append(r.Outcomes, unread...)
	}
	return r, "", nil
}

func (a *app) compareWithBase(
	ctx context.Context, t *target, d diffFlags, location string,
) (r *result.Result, base string, err error) {
	// Both sources get the same generated values and the same name, so that only their files cause differences.
	options := t.loadOptions
	options.GeneratedValues = &helm.SharedValues{}
	t.latest, err = a.loadAlone(ctx, location, withTokenFor(location, location, d.base, options), &t.variables)
	if err != nil {
		return nil, "", err
	}
	options = withTokenFor(d.base, location, d.base, options)
	options.Name = t.latest.Location.Name
	before, err := a.loadAlone(ctx, d.base, options, &t.variables)
	if err != nil {
		return nil, "", fmt.Errorf("--base: %w", err)
	}
	r, err = review.Compare(before.Channel, t.latest.Channel, a.namespace)
	r.Revision = t.latest.ID
	return r, before.ID, err
}

func (a *app) printDiff(report review.Report, r *result.Result, output format) error {
	switch output.name {
	case "":
		for _, outcome := range r.Outcomes {
			a.out.diff(outcome.Diff)
		}
		a.out.previewing = true
		a.printResult(report.Channel, r)
	case "markdown":
		a.out.clear()
		fmt.Fprint(a.out, report.Markdown())
	default:
		if err := printEncoded(a.out, output, report); err != nil {
			return failure(exitDiffFailed, err)
		}
	}
	switch {
	case report.Failed:
		return failure(exitDiffFailed, exitFor(r))
	case report.Differs:
		return &exit{code: exitDiffers}
	}
	return nil
}

// withTokenFor returns the options for loading location, which is either source or base. The token is sent to only one
// host: the host of source if source is an HTTP URL, and otherwise the host of base.
func withTokenFor(location, source, base string, options revision.Options) revision.Options {
	hostOf := func(text string) string {
		if a, err := address.Parse(text); err == nil && strings.HasPrefix(a.URL.Scheme, "http") {
			return a.URL.Scheme + a.URL.Host
		}
		return ""
	}
	if hostOf(location) != cmp.Or(hostOf(source), hostOf(base)) {
		options.Source.TokenFile = ""
	}
	return options
}
