package charts

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/manifest"
)

// Spec names a chart and configures its release. Paths are relative to Release.Dir.
//
// The YAML of a Spec is part of the revision that clusters store. So a new field needs omitempty.
type Spec struct {
	Repo        string    `yaml:"repo"`
	Chart       string    `yaml:"chart"`
	Version     string    `yaml:"version"`
	Namespace   string    `yaml:"namespace"`
	ReleaseName string    `yaml:"releaseName"`
	ValuesFiles []string  `yaml:"valuesFiles"`
	Values      yaml.Node `yaml:"values"`
	SkipCRDs    bool      `yaml:"skipCRDs"`
}

// IsRemote reports whether the chart comes from a repository or a registry.
func (s Spec) IsRemote() bool { return s.Repo != "" || address.IsRemote(s.Chart) }

// Release renders a chart as a Spec describes it.
type Release struct {
	Spec Spec
	// File is the file in which Spec is written, and Dir is the directory of that file.
	File string
	Dir  files.Place
	// Addon is the name of the addon, and the default name of the release.
	Addon string
	// Variant tells apart several specs for the same addon, so that each has its own cache entry.
	Variant string
}

// Render implements render.Renderer.
func (r Release) Render(ctx context.Context, load *render.Load) *render.Output {
	name := r.File + ": addon " + r.Addon
	given, err := r.Spec.digest()
	if err != nil {
		return render.Failed(name, err)
	}
	produce := func(job *render.Job) *render.Output {
		output := &render.Output{Name: name, Built: true}
		output.Err = r.renderInto(output, job)
		return output
	}
	return load.Follow(ctx, render.Recipe{Name: name, Variant: r.Variant, Dir: r.Dir, Given: given, Produce: produce})
}

func (s Spec) digest() (string, error) {
	if !s.Values.IsZero() {
		// Without a Lookup this only resolves aliases, whose anchors may be outside the Spec.
		resolved, _ := substitute.Tree{}.Substitute(&s.Values)
		s.Values = *resolved
	}
	written, err := yaml.Marshal(s)
	return manifest.Hash(string(written)), err
}

func (r Release) renderInto(output *render.Output, job *render.Job) error {
	stored, err := r.find(Reader{job, output})
	if err != nil {
		return err
	}
	chart := &stored.Chart
	chart.Namespace = cmp.Or(r.Spec.Namespace, stored.Annotations[render.NamespaceAnnotation])
	chart.ReleaseName = cmp.Or(r.Spec.ReleaseName, r.Addon)
	chart.SkipCRDs, chart.Version = r.Spec.SkipCRDs, r.Spec.Version

	values := Values{job, stored.Annotations.Literal()}
	chart.Values, err = values.Files(r.Dir, r.Spec.ValuesFiles)
	if !r.Spec.Values.IsZero() {
		inline, inlineErr := values.Inline(r.File, &r.Spec.Values)
		chart.Values, err = append(chart.Values, inline), errors.Join(err, inlineErr)
	}
	if err != nil {
		return err
	}
	return addChart(output, job, stored)
}

func (r Release) find(reader Reader) (*Stored, error) {
	if r.Spec.IsRemote() {
		stored, err := reader.Fetch(r.Dir, r.Spec.Repo, r.Spec.Chart, r.Spec.Version)
		return stored, files.About(reader.Output.Name, err)
	}
	at, err := reader.Job.Inputs.Locate(r.Dir, r.Spec.Chart)
	if err != nil {
		return nil, fmt.Errorf("%s: chart %s: %w: give its path from the channel file", reader.Output.Name, r.Spec.Chart, err)
	}
	return reader.Read(at)
}
