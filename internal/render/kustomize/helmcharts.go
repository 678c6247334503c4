package kustomize

import (
	"bytes"
	"cmp"
	"fmt"
	"path"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/manifest"
)

// unnamedRelease is the name that helm template gives to a release without a name.
const unnamedRelease = "release-name"

// listedChart is an item of a kustomization's helmCharts.
type listedChart struct {
	spec types.HelmChart
	// inline is valuesInline as it is written, with its line numbers and quotes. It may be nil.
	inline *yaml.Node
	// key tells the chart apart from other charts with the same release name.
	key manifest.ReleaseKey
	// part is the chart's own part, if a split overlay lists the chart directly.
	part string
	// output is the part that the chart's objects belong to.
	output *render.Output
}

func listedCharts(file kustomizationFile) []listedChart {
	charts, taken := make([]listedChart, len(file.fields.HelmCharts)), sets.New(unnamedRelease)
	written := manifest.Child(file.root, "helmCharts")
	for i, spec := range file.fields.HelmCharts {
		spec.ReleaseName = cmp.Or(spec.ReleaseName, unnamedRelease)
		key := spec.ReleaseName
		if taken.Has(spec.ReleaseName) {
			key += "." + path.Base(spec.Name)
		}
		taken.Insert(spec.ReleaseName)
		charts[i] = listedChart{spec: spec, key: manifest.ReleaseKey(key)}
		if written != nil && i < len(written.Content) {
			charts[i].inline = manifest.Child(written.Content[i], "valuesInline")
		}
		if charts[i].inline == nil && len(spec.ValuesInline) > 0 {
			charts[i].inline = &yaml.Node{}
			_ = charts[i].inline.Encode(spec.ValuesInline) // Values that were decoded from YAML can be encoded.
		}
	}
	return charts
}

// renderedChart is the outcome of rendering a listedChart.
type renderedChart struct {
	rendering   *render.Rendering
	annotations render.Annotations
	// resources holds the chart's objects as a file for kustomize.
	resources []byte
	err       error
}

// addCharts renders the charts of a kustomization, for which kustomize would run the helm program,
// and lists each result as a file of resources. A chart that fails is left out, so that the build
// still finds the other objects.
func (b *build) addCharts(file kustomizationFile, charts []listedChart, scope scope) {
	k := file.fields
	source := chartSource{job: b.job, file: file.place, home: types.HelmDefaultHome, literal: scope.literal}
	if k.HelmGlobals != nil {
		source.home = cmp.Or(k.HelmGlobals.ChartHome, source.home)
	}
	k.HelmCharts, k.HelmGlobals = nil, nil
	if len(charts) == 0 {
		return
	}
	for i, chart := range charts {
		charts[i].spec.Namespace = cmp.Or(chart.spec.Namespace, scope.namespace)
		charts[i].output = b.parts.output(cmp.Or(chart.part, scope.part))
	}
	var results []renderedChart
	b.locks.whileWaiting(func() { results = parallel.Map(charts, render.AtOnce, source.render) })
	for i, result := range results {
		charts[i].output.AddRelease(result.rendering)
		if charts[i].part != "" {
			charts[i].output.Annotations = result.annotations
		}
		if result.err != nil {
			b.faults.refuse(result.err)
			continue
		}
		name := fmt.Sprintf(".chart-%d.yaml", i)
		b.view.charts[path.Join(file.place.Dir().Real, name)] = append(result.resources, '\n')
		k.Resources = append(k.Resources, name)
	}
}

func (s chartSource) render(listed listedChart) renderedChart {
	stored, err := s.read(listed)
	if err != nil {
		return renderedChart{err: err}
	}
	result := renderedChart{annotations: stored.Annotations}
	result.rendering, result.err = s.job.RenderChart(stored.Chart)
	if result.err != nil {
		return result
	}
	result.resources = asResources(result.rendering, listed)
	// Variables belong in a chart's values. A ${ in the chart's output must stay as it is.
	if s.job.Load.Substitutes() {
		result.resources = substitute.Protect(result.resources)
	}
	return result
}

// asResources returns a chart's objects as YAML, each tagged with its release, its file and its part.
func asResources(rendering *render.Rendering, listed listedChart) []byte {
	var text bytes.Buffer
	for _, object := range rendering.Objects {
		isHook, isTest := object.Annotations["helm.sh/hook"] != "", object.Skip == "helm.sh/hook: test"
		if isHook && listed.spec.SkipHooks || isTest && listed.spec.SkipTests {
			continue
		}
		tagged := object.Annotated(konfig.HelmGeneratedAnnotation, "true").
			Annotated(releaseTag, string(rendering.Release.Key)).
			Annotated(fileTag, object.Position.File)
		if listed.part != "" {
			tagged = tagged.Annotated(partTag, listed.part)
		}
		text.WriteString("---\n")
		text.Write(manifest.EscapeControls(tagged.JSON()))
		text.WriteString("\n")
	}
	return text.Bytes()
}
