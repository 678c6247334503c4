package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/reconcile/uninstall/finalizers"
	"channeld.io/channeld/internal/reconcile/write"
	"channeld.io/channeld/pkg/cluster"
)

func finalizersCommand(a *app) *cobra.Command {
	const example = `  channeld finalizers remove example.com/cleanup --selector app=web --dry-run
  channeld finalizers remove example.com/cleanup --selector app=web --kinds ConfigMap`
	var selector string
	var kinds []string
	var dryRun bool
	remove := &cobra.Command{
		Use:   "remove NAME --selector LABELS",
		Short: "Strip one finalizer from matching objects in all namespaces",
		Long: `Strip one finalizer from the objects that match a label selector, in all
namespaces, for when its controller is gone. Other finalizers stay.`,
		Example: example,
		Args:    cobra.ExactArgs(1),
		RunE: a.runE(func(ctx context.Context, args []string) error {
			if _, err := parseSelector(selector); err != nil {
				return err
			} else if len(kinds) == 0 {
				return usage("--kinds is empty")
			}
			return removeFinalizer(ctx, a, args[0], selector, kinds, dryRun)
		}),
	}
	flags := remove.Flags()
	flags.StringVarP(&selector, "selector", "l", "", "the `labels` of the objects")
	flags.StringSliceVar(&kinds, "kinds", []string{"Pod", "Service"}, "the `kinds` of the objects")
	flags.BoolVar(&dryRun, "dry-run", false, "list the objects, and write nothing")
	cobra.CheckErr(remove.MarkFlagRequired("selector"))
	return group("finalizers", "Free objects that wait for a controller that is gone", example, remove)
}

func removeFinalizer(ctx context.Context, a *app, name, selector string, kindNames []string, dryRun bool) error {
	connection, err := a.connect()
	if err != nil {
		return err
	}
	kinds, err := resolveKinds(ctx, connection, kindNames)
	if err != nil {
		return err
	}
	objects, err := finalizers.Find(ctx, connection.Client, name, selector, kinds)
	writer := &write.Cluster{Target: write.Target{Connection: connection}}
	verb, stripped, errs := "stripped", 0, []error{err}
	if dryRun {
		verb = "would be stripped"
	}
	for _, outcome := range parallel.Map(objects, parallel.Requests, func(object *cluster.Object) finalizers.Outcome {
		if dryRun {
			return finalizers.Outcome{ID: object.ID, Stripped: true}
		}
		return writer.StripFinalizers(ctx, object, []string{name})
	}) {
		if outcome.Err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", outcome.ID, outcome.Err))
		} else if outcome.Stripped {
			a.out.line("%s: %s", verb, outcome.ID)
			stripped++
		}
	}
	a.out.line("finalizer %s: %s %s", name, count(stripped, "object"), verb)
	return errors.Join(errs...)
}
