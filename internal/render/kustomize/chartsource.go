package kustomize

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/kustomize/kyaml/yaml/merge2"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/charts"
	"channeld.io/channeld/internal/render/files"
)

// chartSource finds the charts and values that one kustomization names, by kustomize's rules.
type chartSource struct {
	job  *render.Job
	file files.Place
	// home is the directory of local charts, relative to the kustomization.
	home string
	// literal is set if the substitution of variables is off.
	literal bool
}

// read returns a chart with its values, ready to be rendered.
func (s chartSource) read(listed listedChart) (*charts.Stored, error) {
	stored, err := s.find(listed)
	if err != nil {
		return nil, err
	}
	chart, spec := &stored.Chart, listed.spec
	chart.Namespace = cmp.Or(spec.Namespace, stored.Annotations[render.NamespaceAnnotation])
	chart.ReleaseName, chart.Key = spec.ReleaseName, listed.key
	chart.SkipCRDs, chart.KubeVersion, chart.APIVersions = !spec.IncludeCRDs, spec.KubeVersion, spec.ApiVersions

	values := charts.Values{Job: s.job, Literal: s.literal || stored.Annotations.Literal()}
	first, firstErr := s.firstValues(values, stored, listed)
	additional, err := values.Files(s.file.Dir(), spec.AdditionalValuesFiles)
	chart.Values = append([]render.File{first}, additional...)
	return stored, errors.Join(firstErr, err)
}

// find prefers a local copy, in the place where kustomize would have left one, to a download.
func (s chartSource) find(listed listedChart) (*charts.Stored, error) {
	spec, home, name := listed.spec, s.home, s.file.Shown
	if spec.Version != "" && spec.Repo != "" {
		home = path.Join(home, spec.Name+"-"+spec.Version)
	}
	location, reader := path.Join(home, spec.Name), charts.Reader{Job: s.job, Output: listed.output}
	at, err := s.job.Inputs.Locate(s.file.Dir(), location)
	switch {
	case spec.Name == "" || spec.NameTemplate != "":
		return nil, fmt.Errorf("%s: an item of helmCharts needs a name, and a releaseName in place of a nameTemplate", name)
	case err != nil && spec.Repo != "":
		stored, err := reader.Fetch(s.file, spec.Repo, spec.Name, spec.Version)
		return stored, files.About(name, err)
	case err != nil:
		return nil, fmt.Errorf("%s: chart %s: %w: put it there, or set helmGlobals.chartHome", name, location, err)
	}
	return reader.Read(at)
}

// firstValues combines valuesFile and valuesInline as kustomize does.
func (s chartSource) firstValues(values charts.Values, stored *charts.Stored, listed listedChart) (render.File, error) {
	spec, mode := listed.spec, listed.spec.ValuesMerge
	if !slices.Contains([]string{"", "merge", "override", "replace"}, mode) {
		return render.File{}, fmt.Errorf("%s: valuesMerge is %q: use merge, override or replace", s.file.Shown, mode)
	}
	base, _ := stored.Defaults()
	var err error
	if spec.ValuesFile != "" {
		base, err = values.File(s.file.Dir(), spec.ValuesFile)
	}
	if err != nil || len(spec.ValuesInline) == 0 {
		return base, err
	}
	inline, err := values.Inline(s.file.Shown, listed.inline)
	if err != nil || mode == "replace" {
		return inline, err
	}
	over, under := inline, base
	if mode == "merge" {
		over, under = base, inline
	}
	inline.Data, err = mergeValues(over, under)
	return inline, err
}

func mergeValues(over, under render.File) ([]byte, error) {
	var nodes []*kyaml.RNode
	for _, values := range []render.File{over, under} {
		// The merge cannot follow aliases, so they are resolved by converting to JSON.
		encoded, err := yaml.YAMLToJSON(values.Data)
		if err != nil {
			return nil, files.About(values.Name, err)
		}
		if string(encoded) == "null" {
			encoded = []byte("{}")
		}
		node, err := kyaml.Parse(string(encoded))
		if err != nil {
			return nil, files.About(values.Name, err)
		}
		nodes = append(nodes, node)
	}
	merged, err := merge2.Merge(nodes[0], nodes[1], kyaml.MergeOptions{})
	if err != nil {
		return nil, files.About(over.Name, err)
	}
	text, err := merged.String()
	return []byte(text), files.About(over.Name, err)
}
