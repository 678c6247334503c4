package charts_test

import (
	"context"
	"strings"
	"testing"
	"testing/fstest"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
)

const metadata = "apiVersion: v2\nname: web\nversion: 1.0.0\n"

type tree map[string]string

// engineLog stands in for Helm's engine. It renders nothing, and has a line for each chart that it is given.
type engineLog []string

func (l *engineLog) render(_ context.Context, chart *render.Chart) *render.Rendering {
	words := []string{string(chart.Key)}
	for _, file := range chart.Files {
		words = append(words, file.Name)
	}
	for _, values := range chart.Values {
		words = append(words, "<"+strings.Join(strings.Fields(strings.ReplaceAll(string(values.Data), `"`, "")), " ")+">")
	}
	*l = append(*l, strings.Join(words, " "))
	return &render.Rendering{Release: spec.Release{Key: chart.Key}, Current: func(context.Context) bool { return true }}
}

// load returns what the engine has been given, or else the error.
func load(t *testing.T, files tree, cache *channel.Cache) string {
	t.Helper()
	fsys := fstest.MapFS{}
	for name, text := range files {
		fsys["source/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	var log engineLog
	c, err := channel.Load(t.Context(), fsys, "source", channel.Options{
		RenderChart: log.render,
		Variables:   &spec.Variables{Values: map[string]string{"ZONE": "east"}},
		Cache:       cache,
		Fetch: func(_ context.Context, need channel.Need) (*channel.Remote, error) {
			return &channel.Remote{Revision: need.Key()}, nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	if c.Err() != nil {
		return c.Err().Error()
	}
	return strings.Join(log, "\n")
}

func entry(helm string) string {
	return "kind: Addons\nspec: {addons: [{name: a, helm: {" + helm + "}}]}"
}

func listed(fields string) tree {
	return tree{
		"kustomization.yaml":     "namespace: shop\nhelmCharts: [{name: web, releaseName: a, " + fields + "}]",
		"charts/web/Chart.yaml":  metadata,
		"charts/web/values.yaml": "{a: 1, b: 1}",
	}
}

func TestTheEngineGetsAChartsFilesAndValues(t *testing.T) {
	const listedChart = "shop/a Chart.yaml values.yaml "
	const ranged = metadata + "dependencies: [{name: db, version: ^1.0.0, repository: 'https://example.invalid'}]"
	for name, test := range map[string]struct {
		files tree
		want  string
	}{
		"a folder without what Helm ignores": {
			tree{"web/Chart.yaml": metadata, "web/.helmignore": "*.md", "web/a.md": "", "web/templates/a.yaml": ""},
			"default/web .helmignore Chart.yaml templates/a.yaml",
		},
		"annotations name the release": {
			tree{"Chart.yaml": metadata + "annotations: {channeld.io/namespace: shop, channeld.io/release-name: front}"},
			"shop/front Chart.yaml",
		},
		"an entry's files come before its inline values": {
			tree{
				"c.yaml":         entry("chart: web, namespace: shop, values: {b: 2}, valuesFiles: [v.yaml]"),
				"v.yaml":         "a: ${ZONE}",
				"web/Chart.yaml": metadata,
			},
			"shop/a Chart.yaml <a: east> <{b: 2}>",
		},
		"a local dependency": {
			tree{
				"Chart.yaml":    metadata + "dependencies: [{name: db, repository: 'file://db'}]",
				"db/Chart.yaml": metadata,
			},
			"default/source Chart.yaml db/Chart.yaml charts/db/Chart.yaml",
		},
		"a locked dependency is fetched": {
			tree{"Chart.yaml": ranged, "Chart.lock": "dependencies: [{name: db, version: 1.2.0}]"},
			"default/source Chart.lock Chart.yaml charts/db-1.2.0.tgz",
		},
		"a vendored dependency is not": {
			tree{"Chart.yaml": ranged, "charts/db/Chart.yaml": metadata},
			"default/source Chart.yaml charts/db/Chart.yaml",
		},
		"a range needs a lock": {
			tree{"Chart.yaml": ranged},
			`Chart.yaml: dependency db: version "^1.0.0" is a range, and no Chart.lock chooses from it: ` +
				"run helm dependency update and commit that file, or give an exact version",
		},
		"valuesInline overrides": {listed("valuesInline: {a: 2}"), listedChart + "<{a: 2, b: 1}>"},
		"valuesMerge: merge": {
			listed("valuesInline: {a: 2, c: 2}, valuesMerge: merge"),
			listedChart + "<{a: 1, c: 2, b: 1}>",
		},
		"valuesMerge: replace": {listed("valuesInline: {a: 2}, valuesMerge: replace"), listedChart + "<{a: 2}>"},
	} {
		if got := load(t, test.files, nil); got != test.want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, got, test.want)
		}
	}
}

func TestAChartIsRenderedAgainOnlyIfItsOwnInputsChange(t *testing.T) {
	cache, files := &channel.Cache{}, listed("")
	for i, step := range []struct {
		file, text string
		renders    bool
	}{
		{"unused.yaml", "", true},
		{"unused.yaml", "a", false},
		{"kustomization.yaml", files["kustomization.yaml"] + "\nnamePrefix: a-", false},
		{"charts/web/templates/a.yaml", "", true},
		{"charts/web/values.yaml", "a: 2", true},
	} {
		files[step.file] = step.text
		if got := load(t, files, cache); (got != "") != step.renders {
			t.Errorf("step %d gives %q", i, got)
		}
	}
}
