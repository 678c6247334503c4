package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/spf13/cobra"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/report/diff"
	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/channel"
)

func validateCommand(a *app) *cobra.Command {
	var options revision.Options
	var variables variableFlags
	var output format
	command := &cobra.Command{
		Use:   "validate SOURCE",
		Short: "Load SOURCE without a cluster and report every error",
		Long: `Load SOURCE as sync would, with no cluster. Without --kube-version, every entry of a
channel file is checked. A chart's lookup finds nothing. Fields are checked by the API server: see diff.`,
		Example: `  channeld validate ./addons
  channeld validate ./addons -o yaml`,
		Args: cobra.ExactArgs(1),
		RunE: a.runE(func(ctx context.Context, args []string) error {
			loaded, err := a.loadAlone(ctx, args[0], options, &variables)
			if err != nil {
				return err
			}
			return validate(a, loaded, output)
		}),
	}
	addSkipSecrets(command.Flags(), &options)
	addSourceFlags(command.Flags(), &options.Source)
	variables.addTo(command.Flags())
	command.Flags().StringVar(&options.KubeVersion, "kube-version", "",
		"the `version` of Kubernetes for charts and for kubernetesVersion (default: the newest that channeld knows)")
	output.addTo(command, "print the objects as json or yaml, with sensitive values masked")
	return command
}

// loadAlone loads a source without a cluster.
func (a *app) loadAlone(
	ctx context.Context, location string, options revision.Options, variables *variableFlags,
) (loaded *revision.Revision, err error) {
	if _, err := utilversion.ParseGeneric(options.KubeVersion); err != nil && options.KubeVersion != "" {
		return nil, usage("--kube-version %q: write it as in 1.34.0", options.KubeVersion)
	}
	options.Namespace = a.namespace
	options.Variables, err = variables.variables()
	if err != nil {
		return nil, usage("%w", err)
	}
	loader, err := revision.NewLoader(location, options)
	if err != nil {
		return nil, usage("%w", err)
	}
	collectGarbageRarely()
	muteKustomize()
	loaded = loader.Load(ctx, source.Poll)
	return loaded, loaded.Err
}

func validate(a *app, loaded *revision.Revision, output format) error {
	c := loaded.Channel
	for _, notice := range c.Notices {
		complain("notice", notice)
	}
	declarations, errs := c.Declarations(nil, a.namespace), []error{c.Err()}
	for _, d := range declarations {
		if d.Err != nil {
			errs = append(errs, d.Position.Errorf("%s: %w", d.ID, d.Err))
		}
	}
	declaresAny := len(declarations) > 0
	declarations = slices.DeleteFunc(declarations, func(d channel.Declaration) bool { return d.Skip != "" })
	err := errors.Join(errs...)
	switch {
	case err != nil:
		return err
	case !declaresAny:
		return revision.ErrEmpty
	case output.name != "":
		return a.out.objects(declarations, output)
	}
	a.out.line("%s, %s, revision %s", count(len(c.Addons), "addon"), count(len(declarations), "object"), loaded.ID)
	return nil
}

// objects prints YAML as a stream of documents, and JSON as one List.
func (p *printer) objects(declarations []channel.Declaration, output format) error {
	type fields = map[string]any
	objects := parallel.Map(declarations, runtime.GOMAXPROCS(0), func(d channel.Declaration) fields {
		object := d.Unstructured()
		diff.Conceal(d.Object, nil, object)
		return object.Object
	})
	separator := "---\n"
	if output.name == "json" {
		objects, separator = []fields{{"apiVersion": "v1", "kind": "List", "items": objects}}, ""
	}
	encodeOne := func(object fields) ([]byte, error) { return encode(output, object) }
	texts, errs := parallel.Try(objects, runtime.GOMAXPROCS(0), encodeOne)
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, text := range texts {
		fmt.Fprintf(p, "%s%s", separator, text)
	}
	return nil
}
