package helm

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/helm/engine"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

func TestMain(m *testing.M) {
	engine.ServeIfChild()
	os.Exit(m.Run())
}

// loadChart loads a source that is one chart with one template, without a cluster.
func loadChart(t *testing.T, renderer *Renderer, template string) *channel.Addon {
	t.Helper()
	files := fstest.MapFS{
		"web/Chart.yaml":       {Data: []byte("apiVersion: v2\nname: web\nversion: 1.0.0\n")},
		"web/templates/a.yaml": {Data: []byte(template)},
	}
	c, err := channel.Load(t.Context(), files, "web", channel.Options{RenderChart: renderer.Render})
	if err != nil {
		t.Fatal(err)
	}
	return c.Addons[0]
}

const withPassword = `apiVersion: v1
kind: ConfigMap
metadata: {name: a}
data:
  password: {{ randAlpha 16 }}
  version: "{{ .Capabilities.KubeVersion.Minor }}"
  found: "{{ len (lookup "v1" "Secret" "default" "a") }}"
`

func TestAChartRendersWithoutACluster(t *testing.T) {
	t.Parallel()
	renderer := &Renderer{KubeVersion: "1.31.0", GeneratedValues: &SharedValues{}}
	addon := loadChart(t, renderer, withPassword)
	if addon.Err != nil {
		t.Fatal(addon.Err)
	}
	object := addon.Objects[0]
	data := untyped.Map(object.Unstructured().Object, "data")
	if object.Release != "default/web" || data["version"] != "31" || data["found"] != "0" {
		t.Errorf("release %s has the data %v", object.Release, data)
	}
	sensitive := object.Annotations[manifest.SensitiveAnnotation]
	if !strings.Contains(sensitive, "password") || strings.Contains(sensitive, "version") {
		t.Errorf("the sensitive fields are %q", sensitive)
	}
	if again := loadChart(t, renderer, withPassword); again.Content != addon.Content {
		t.Error("renders that share their generated values differ")
	}
	if other := loadChart(t, &Renderer{KubeVersion: "1.31.0"}, withPassword); other.Content == addon.Content {
		t.Error("another renderer has generated the same password")
	}
}

func TestAChartsErrorIsMaskedOnlyIfItQuotesAGeneratedValue(t *testing.T) {
	t.Parallel()
	const masked = "this fails, in words that may quote a sensitive value and so are not shown"
	for template, want := range map[string]string{
		`{{ fail (randAlpha 16) }}`:                  masked,
		`{{ $_ := randAlpha 16 }}{{ fail "set a" }}`: "set a",
	} {
		if err := loadChart(t, &Renderer{}, template).Err; err == nil || err.Error() != "templates/a.yaml:1: "+want {
			t.Errorf("%s: got %v", template, err)
		}
	}
}

func TestAFaultInTheOutputIsNotTakenForALineOfTheTemplate(t *testing.T) {
	for output, want := range map[string]string{
		"a: b":       "a.yaml: in what it renders: it has no apiVersion, kind or metadata",
		"a: b\n\tc:": "a.yaml: in line ",
	} {
		_, err := parse(&engine.Result{Files: []render.File{{Name: "a.yaml", Data: []byte(output)}}})
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v", output, err)
		}
	}
}
