// Package charts reads Helm charts and their values from a source, and has the renderers for
// a chart that is not part of a kustomization. Package helm runs the templates.
package charts

import (
	"cmp"
	"context"
	"path"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
)

// Folder renders a directory that has a Chart.yaml, with the chart's own values.
type Folder struct {
	Dir files.Place
	// ReleaseName is used unless an annotation in Chart.yaml names the release.
	ReleaseName string
}

// Render implements render.Renderer.
func (f Folder) Render(ctx context.Context, load *render.Load) *render.Output {
	name := path.Join(f.Dir.Shown, MetadataFile)
	produce := func(job *render.Job) *render.Output {
		output := &render.Output{Name: name, Built: true}
		output.Err = f.renderInto(output, job)
		return output
	}
	return load.Follow(ctx, render.Recipe{Name: name, Dir: f.Dir, Given: f.ReleaseName, Produce: produce})
}

func (f Folder) renderInto(output *render.Output, job *render.Job) error {
	stored, err := Reader{job, output}.Read(f.Dir)
	if err != nil {
		return err
	}
	if stored.metadata.Type == "library" {
		output.Notices = []string{output.Name + ": skipped: a library chart renders nothing by itself"}
		return nil
	}
	stored.Chart.Namespace = stored.Annotations[render.NamespaceAnnotation]
	stored.Chart.ReleaseName = cmp.Or(stored.Annotations[render.ReleaseNameAnnotation], f.ReleaseName)
	// Variables are replaced in the chart's own values.yaml, because the user has no other place for values.
	if defaults, found := stored.Defaults(); found {
		defaults, err = Values{job, stored.Annotations.Literal()}.substitute(defaults)
		if err != nil {
			return err
		}
		stored.file(defaultsFile).Data = defaults.Data
	}
	return addChart(output, job, stored)
}

// addChart renders a chart into an output that holds nothing else.
func addChart(output *render.Output, job *render.Job, stored *Stored) error {
	output.Annotations = stored.Annotations
	rendering, err := job.RenderChart(stored.Chart)
	output.AddRelease(rendering)
	if err != nil {
		return err
	}
	for _, object := range rendering.Objects {
		output.Objects = append(output.Objects, object.InRelease(rendering.Release.Key))
	}
	return nil
}
