package channel

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	yamlv3 "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/kustomize/kyaml/yaml/merge2"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/manifest"
)

// unnamedRelease is what helm template calls a release that has no name.
const unnamedRelease = "release-name"

// listedChart is an item of helmCharts.
type listedChart struct {
	types.HelmChart
	// inline is valuesInline as it is written, and nil if there is none.
	inline *yamlv3.Node
	// key tells it from the others of its release's name.
	key string
	// part is its addon, if the kustomization is split.
	part string
	// document is that of the addon which it ends up in.
	document *document
}

func listedCharts(k *types.Kustomization, root *yamlv3.Node) []listedChart {
	charts, taken := make([]listedChart, len(k.HelmCharts)), sets.New(unnamedRelease)
	written := manifest.Child(root, "helmCharts")
	for i, spec := range k.HelmCharts {
		spec.ReleaseName = cmp.Or(spec.ReleaseName, unnamedRelease)
		charts[i] = listedChart{HelmChart: spec, key: spec.ReleaseName}
		if taken.Has(spec.ReleaseName) {
			charts[i].key += "." + path.Base(spec.Name)
		}
		taken.Insert(spec.ReleaseName)
		if written != nil && i < len(written.Content) {
			charts[i].inline = manifest.Child(written.Content[i], "valuesInline")
		}
		if charts[i].inline == nil && len(spec.ValuesInline) > 0 {
			charts[i].inline = &yamlv3.Node{}
			_ = charts[i].inline.Encode(spec.ValuesInline) // it has come from YAML
		}
	}
	return charts
}

// inflate renders a kustomization's charts, which kustomize would have helm do, and
// lists each as a file of resources in their place. One that fails is left out, so
// that the build still shows what else the kustomization declares.
func (b *build) inflate(file place, k *types.Kustomization, charts []listedChart, scope scope) {
	home := types.HelmDefaultHome
	if k.HelmGlobals != nil {
		home = cmp.Or(k.HelmGlobals.ChartHome, home)
	}
	dir := directoryOf(file)
	for i, chart := range charts {
		charts[i].Namespace = cmp.Or(chart.Namespace, scope.namespace)
		charts[i].document = b.documentOf(cmp.Or(chart.part, scope.part))
	}
	var results []inflated
	if len(charts) > 0 {
		b.whileWaiting(func() {
			results = parallel.Map(charts, waitersAtOnce, func(chart listedChart) inflated { return b.inflateOne(file, home, chart, scope.literal) })
		})
	}
	for i, result := range results {
		charts[i].document.addRelease(result.rendering)
		if charts[i].part != "" {
			charts[i].document.settings = result.settings
		}
		if result.err != nil {
			b.refusals = append(b.refusals, result.err)
			continue
		}
		name := fmt.Sprintf(".chart-%d.yaml", i)
		b.inflated[path.Join(dir.real, name)] = append(result.text, '\n')
		k.Resources = append(k.Resources, name)
	}
	k.HelmCharts, k.HelmGlobals = nil, nil
}

type inflated struct {
	rendering *Rendering
	settings  settings
	text      []byte
	err       error
}

func (b *build) inflateOne(file place, home string, spec listedChart, literal bool) (result inflated) {
	chart, err := b.listedChart(file, home, spec, literal)
	if err != nil {
		return inflated{err: err}
	}
	result.settings = chart.settings
	result.rendering, result.err = b.renderChart(chart.Chart)
	if result.err == nil {
		result.text = b.asResources(result.rendering, spec)
	}
	return result
}

// findChart prefers a copy in the place where kustomize would have left one.
func (b *build) findChart(file place, home string, spec listedChart) (*storedChart, error) {
	if spec.Version != "" && spec.Repo != "" {
		home = path.Join(home, spec.Name+"-"+spec.Version)
	}
	location := path.Join(home, spec.Name)
	at, err := b.locate(directoryOf(file), location)
	switch {
	case spec.Name == "" || spec.NameTemplate != "":
		return nil, fmt.Errorf("%s: an item of helmCharts needs a name, and a releaseName in place of a nameTemplate", file.shown)
	case err != nil && spec.Repo != "":
		chart, err := b.remoteChart(spec.document, file, spec.Repo, spec.Name, spec.Version)
		return chart, about(file.shown, err)
	case err != nil:
		return nil, fmt.Errorf("%s: chart %s: %w: put it there, or set helmGlobals.chartHome", file.shown, location, err)
	}
	return b.readChart(spec.document, at)
}

func (b *build) listedChart(file place, home string, spec listedChart, literal bool) (*storedChart, error) {
	chart, err := b.findChart(file, home, spec)
	if err != nil {
		return nil, err
	}
	chart.Namespace, chart.ReleaseName, chart.Key = cmp.Or(spec.Namespace, chart.settings[namespaceAnnotation]), spec.ReleaseName, manifest.ReleaseKey(spec.key)
	chart.SkipCRDs, chart.KubeVersion, chart.APIVersions = !spec.IncludeCRDs, spec.KubeVersion, spec.ApiVersions
	literal = literal || chart.settings.literal()
	first, err := b.firstValues(file, chart, spec, literal)
	errs := []error{err}
	chart.Values = []File{first}
	for _, name := range spec.AdditionalValuesFiles {
		values, err := b.valuesFile(directoryOf(file), name, literal)
		chart.Values, errs = append(chart.Values, values), append(errs, err)
	}
	return chart, errors.Join(errs...)
}

// firstValues joins valuesFile and valuesInline as kustomize does.
func (b *build) firstValues(file place, chart *storedChart, spec listedChart, literal bool) (values File, err error) {
	if !slices.Contains([]string{"", "merge", "override", "replace"}, spec.ValuesMerge) {
		return File{}, fmt.Errorf("%s: valuesMerge is %q: use merge, override or replace", file.shown, spec.ValuesMerge)
	}
	if spec.ValuesFile != "" {
		values, err = b.valuesFile(directoryOf(file), spec.ValuesFile, literal)
	} else if defaults := chart.file(chartDefaults); defaults != nil {
		values = File{path.Join(chart.Path, chartDefaults), defaults.Data}
	}
	if err != nil || len(spec.ValuesInline) == 0 {
		return values, err
	}
	inline, err := b.encodeValues(file.shown, []*yamlv3.Node{spec.inline}, literal)
	if err != nil || spec.ValuesMerge == "replace" {
		return inline, err
	}
	over, under := inline, values
	if spec.ValuesMerge == "merge" {
		over, under = values, inline
	}
	inline.Data, err = mergeValues(over, under)
	return inline, err
}

func mergeValues(over, under File) ([]byte, error) {
	var nodes []*kyaml.RNode
	for _, values := range []File{over, under} {
		// JSON has no aliases, which the merge cannot follow.
		encoded, err := yaml.YAMLToJSON(values.Data)
		if string(encoded) == "null" {
			encoded = []byte("{}")
		}
		if err != nil {
			return nil, about(values.Name, err)
		}
		node, err := kyaml.Parse(string(encoded))
		if err != nil {
			return nil, about(values.Name, err)
		}
		nodes = append(nodes, node)
	}
	merged, err := merge2.Merge(nodes[0], nodes[1], kyaml.MergeOptions{})
	if err != nil {
		return nil, about(over.Name, err)
	}
	text, err := merged.String()
	return []byte(text), about(over.Name, err)
}

// asResources returns a chart's objects for kustomize to read, tagged with where they are from.
func (b *build) asResources(rendering *Rendering, spec listedChart) []byte {
	var text bytes.Buffer
	for _, object := range rendering.Objects {
		isHook := object.Annotations["helm.sh/hook"] != ""
		if isHook && spec.SkipHooks || spec.SkipTests && object.Skip == "helm.sh/hook: test" {
			continue
		}
		tagged := object.Annotated(konfig.HelmGeneratedAnnotation, "true").Annotated(releaseTag, string(rendering.Release.Key)).Annotated(fileTag, object.Position.File)
		if spec.part != "" {
			tagged = tagged.Annotated(partTag, spec.part)
		}
		text.WriteString("---\n")
		text.Write(manifest.EscapeControls(tagged.JSON()))
		text.WriteString("\n")
	}
	if b.Variables != nil {
		return substitute.Protect(text.Bytes())
	}
	return text.Bytes()
}
