package engine

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"channeld.io/channeld/internal/render"
)

func TestMain(m *testing.M) {
	ServeIfChild()
	os.Exit(m.Run())
}

const metadata = "apiVersion: v2\nname: web\nversion: 1.0.0\n"

// chartFiles holds the files of a chart by their paths within the chart.
type chartFiles map[string]string

// request returns a request for the chart charts/web, which gets a Chart.yaml if it has none.
func (files chartFiles) request() Request {
	all := chartFiles{"Chart.yaml": metadata}
	maps.Copy(all, files)
	chart := &render.Chart{Path: "charts/web", Namespace: "shop", ReleaseName: "front"}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		chart.Files = append(chart.Files, render.File{Name: name, Data: []byte(all[name])})
	}
	return Request{Chart: chart, Offline: true}
}

func oneTemplate(text string) chartFiles { return chartFiles{"templates/a.yaml": text} }

func valuesOf(texts ...string) (values []render.File) {
	for i, text := range texts {
		values = append(values, render.File{Name: fmt.Sprintf("values-%d.yaml", i), Data: []byte(text)})
	}
	return values
}

// run renders a chart, and returns the result with the questions that the child has asked.
func run(t *testing.T, request Request, answers map[Question]string) (result *Result, asked []Question) {
	t.Helper()
	result, err := Render(t.Context(), request, func(question Question) ([]byte, error) {
		asked = append(asked, question)
		return []byte(answers[question]), nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return result, asked
}

// describe returns a line for each fault and for each rendered file.
func describe(result *Result) string {
	var lines []string
	for _, fault := range result.Faults {
		lines = append(lines, fault.Error())
	}
	for _, file := range result.Files {
		text := strings.Join(strings.Fields(strings.TrimPrefix(string(file.Data), "---\n")), " ")
		lines = append(lines, strings.TrimPrefix(file.Name, "charts/web/")+" = "+text)
	}
	return strings.Join(lines, "\n")
}

type renderCase struct {
	files  chartFiles
	change func(*Request)
	// want may end in *, which stands for any text.
	want string
}

func checkRenders(t *testing.T, cases map[string]renderCase) {
	t.Parallel()
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			request := test.files.request()
			if test.change != nil {
				test.change(&request)
			}
			result, _ := run(t, request, nil)
			got := describe(result)
			prefix, open := strings.CutSuffix(test.want, "*")
			if got != test.want && (!open || !strings.HasPrefix(got, prefix)) {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestAChartRendersAsWithHelmInstall(t *testing.T) {
	const release = "{{ .Release.Namespace }}/{{ .Release.Name }} {{ .Release.Revision }} {{ .Release.IsUpgrade }}"
	checkRenders(t, map[string]renderCase{
		"an install, with its CRDs and without its notes": {
			files: chartFiles{
				"templates/a.yaml":       release,
				"templates/b.yaml":       `{{ include "helper" . }}` + "\n--- two",
				"templates/empty.yaml":   "{{ if false }}a{{ end }}\n",
				"templates/_helpers.tpl": `{{ define "helper" }}one{{ end }}`,
				"templates/NOTES.txt":    "notes",
				"crds/c.yaml":            "{{ not a template }}",
			},
			want: "crds/c.yaml = {{ not a template }}\ntemplates/a.yaml = shop/front 1 false\ntemplates/b.yaml = one --- two",
		},
		"an upgrade without CRDs": {
			files:  chartFiles{"templates/a.yaml": release, "crds/c.yaml": "a"},
			change: func(r *Request) { r.IsUpgrade, r.SkipCRDs = true, true },
			want:   "templates/a.yaml = shop/front 2 true",
		},
		"later values win, and null removes a default": {
			files:  chartFiles{"values.yaml": "{a: {b: 1, c: 1}, d: 1, e: 1}", "templates/a.yaml": "{{ toJson .Values }}"},
			change: func(r *Request) { r.Values = valuesOf("{a: {b: 2}, d: 2}", "{d: 3, e: null}") },
			want:   `templates/a.yaml = {"a":{"b":2,"c":1},"d":3}`,
		},
		"keys and values are sorted": {
			files: oneTemplate(`{{ $d := dict "c" 3 "a" 1 "d" 4 "b" 2 }}{{ keys $d }} {{ values $d }}`),
			want:  "templates/a.yaml = [a b c d] [1 2 3 4]",
		},
		"offline capabilities": {
			files: oneTemplate(`{{ with .Capabilities }}{{ .KubeVersion.Minor }}` +
				` {{ .APIVersions.Has "apps/v1" }} {{ .APIVersions.Has "a.io/v1" }} {{ .APIVersions.Has "b.io/v1" }}{{ end }}`),
			change: func(r *Request) {
				r.KubeVersion, r.Chart.KubeVersion, r.APIVersions = "1.33.0", "1.31.0", []string{"a.io/v1"}
			},
			want: "templates/a.yaml = 31 true true false",
		},
		"subcharts with aliases, conditions and globals": {
			files: chartFiles{
				"Chart.yaml": metadata + `dependencies:
- {name: db, version: 1.0.0, alias: main}
- {name: db, version: 1.0.0, alias: spare, condition: spare.enabled}
`,
				"values.yaml":                "{global: {zone: a}, main: {size: 2}, spare: {enabled: false}}",
				"charts/db/Chart.yaml":       "apiVersion: v2\nname: db\nversion: 1.0.0\n",
				"charts/db/values.yaml":      "size: 1",
				"charts/db/templates/a.yaml": "{{ .Values.size }} {{ .Values.global.zone }}",
			},
			want: "charts/main/templates/a.yaml = 2 a",
		},
	})
}

func TestAFaultNamesItsPlace(t *testing.T) {
	const inMetadata = "charts/web/Chart.yaml: "
	schema := chartFiles{
		"values.schema.json": `{"properties": {"db": {"properties": {"port": {"type": "integer"}}}}}`,
		"values.yaml":        "db: {port: high}",
		"templates/a.yaml":   "{{ .Values.db.port }}",
	}
	checkRenders(t, map[string]renderCase{
		"a syntax error": {files: oneTemplate("a\n{{ nothing }}"), want: "charts/web/templates/a.yaml:2: function *"},
		"a required value": {
			files: oneTemplate("a\n\n" + `{{ required "set a" .Values.a }}`),
			want:  "charts/web/templates/a.yaml:3: set a",
		},
		"broken values": {change: func(r *Request) { r.Values = valuesOf("{") }, want: "values-0.yaml: *"},
		"the schema":    {files: schema, want: "charts/web/values.schema.json, at the value db.port: got string*"},
		"but placeholders need not fit the schema": {
			files:  schema,
			change: func(r *Request) { r.Placeholders = true },
			want:   "templates/a.yaml = high",
		},
		"a library": {
			files: chartFiles{"Chart.yaml": metadata + "type: library"},
			want:  inMetadata + "web is a library*",
		},
		"another version": {
			change: func(r *Request) { r.Version = "v2.0.0" },
			want:   inMetadata + "the chart has version 1.0.0*",
		},
		"a bad release name": {
			change: func(r *Request) { r.ReleaseName = "Front" },
			want: inMetadata + `"Front" cannot name a release: set releaseName, or the annotation ` +
				"channeld.io/release-name, to at most 53 lower-case letters, digits, - and .",
		},
		"an old cluster": {
			files:  chartFiles{"Chart.yaml": metadata + "kubeVersion: '>=1.34.0'"},
			change: func(r *Request) { r.KubeVersion = "v1.33.0" },
			want:   inMetadata + `the chart's kubeVersion is ">=1.34.0", and Kubernetes is v1.33.0`,
		},
		"a missing subchart": {
			files: chartFiles{"Chart.yaml": metadata + "dependencies: [{name: db, version: 1.0.0}]"},
			want:  inMetadata + "dependency db is not in charts/*",
		},
		"too much memory": {
			files: oneTemplate(`{{ $a := list }}{{ range until 1000 }}{{ $a = append $a (repeat 10000000 "a") }}{{ end }}`),
			want:  "charts/web/templates/a.yaml: rendering takes more than the limit of 512 MiB of memory*",
		},
	})
}

func TestOutputOverTheLimitIsRefused(t *testing.T) {
	half := strings.Repeat("a", maxOutput/2+1)
	result := resultOf("charts/web", map[string]string{"web/a.yaml": half, "web/b.yaml": half}, newGenerator(false))
	if got, want := describe(result), "charts/web/b.yaml: the chart renders more than the limit of 32 MiB"; got != want {
		t.Errorf("got %.100s", got)
	}
}

func TestAChartAsksItsParentAboutTheClusterOnce(t *testing.T) {
	t.Parallel()
	request := chartFiles{
		"crds/a.yaml": `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.own.io}
spec: {group: own.io, scope: Cluster, names: {kind: Thing, plural: things}, versions: [{name: v1, served: true}]}
`,
		"templates/a.yaml": `{{ range list "a.io/v1" "a.io/v1" "apps/v1" "own.io/v1/Thing" }}
{{ $.Capabilities.APIVersions.Has . }}{{ end }}
{{ (lookup "v1" "Secret" "shop" "db").data.port }} {{ len (lookup "v1" "Secret" "shop" "none") }}`,
	}.request()
	request.Offline = false
	served := Question{Topic: Serves, APIVersion: "a.io/v1"}
	found := Question{Topic: Lookup, APIVersion: "v1", Kind: "Secret", Namespace: "shop", Name: "db"}
	missing := found
	missing.Name = "none"

	result, asked := run(t, request, map[Question]string{served: "true", found: `{"data": {"port": 10000000}}`})
	if got := describe(result); !strings.HasSuffix(got, "templates/a.yaml = true true false true 10000000 0") {
		t.Errorf("got %s", got)
	}
	if diff := cmp.Diff([]Question{served, {Topic: Serves, APIVersion: "apps/v1"}, found, missing}, asked); diff != "" {
		t.Error(diff)
	}
}

func TestAChartThatUsesTheWholeListOfVersionsGetsIt(t *testing.T) {
	t.Parallel()
	request := oneTemplate("{{ range .Capabilities.APIVersions }}{{ . }} {{ end }}").request()
	request.Offline = false
	result, _ := run(t, request, map[Question]string{{Topic: AllServed}: `["a.io/v1", "v1"]`})
	if got := describe(result); got != "templates/a.yaml = a.io/v1 v1" {
		t.Errorf("got %s", got)
	}
}

func TestAQuestionThatCannotBeAnsweredEndsTheRender(t *testing.T) {
	t.Parallel()
	down := errors.New("the server is down")
	request := oneTemplate(`{{ lookup "v1" "Secret" "a" "b" }}`).request()
	_, err := Render(t.Context(), request, func(Question) ([]byte, error) { return nil, down })
	if !errors.Is(err, down) || !strings.HasPrefix(err.Error(), "charts/web/templates/a.yaml: ") {
		t.Errorf("got %v", err)
	}
}

func TestAGeneratedValueIsKeptUnderAKeyOfItsCall(t *testing.T) {
	t.Parallel()
	files := chartFiles{
		"templates/a.yaml": "{{ randAlphaNum 16 }} {{ randAlphaNum 16 }} {{ randAlphaNum 20 }} {{ now | unixEpoch }}",
		"templates/b.yaml": `{{ uuidv4 }} {{ date "2006" 0 }}`,
	}
	first, _ := run(t, files.request(), nil)
	// Clusters store these keys, so they must never change.
	wantKeys := []string{
		"templates/a.yaml now e3b0c44298fc 1",
		"templates/a.yaml randAlphaNum 50b78625ea91 1",
		"templates/a.yaml randAlphaNum 6f3e903d8f4b 1",
		"templates/a.yaml randAlphaNum 6f3e903d8f4b 2",
		"templates/b.yaml uuidv4 e3b0c44298fc 1",
	}
	if diff := cmp.Diff(wantKeys, slices.Sorted(maps.Keys(first.Generated))); diff != "" {
		t.Error(diff)
	}

	stored := map[Question]string{}
	for key, value := range first.Generated {
		stored[Question{Topic: Generated, Name: key}] = string(value)
	}
	// A new call with other arguments must not shift the stored values.
	files["templates/a.yaml"] = "{{ $_ := randAlphaNum 8 }}" + files["templates/a.yaml"]
	if second, _ := run(t, files.request(), stored); describe(second) != describe(first) {
		t.Errorf("first %s, then %s", describe(first), describe(second))
	}

	for question := range stored {
		stored[question] = "[]"
	}
	if damaged, _ := run(t, files.request(), stored); !strings.Contains(describe(damaged), "is damaged") {
		t.Errorf("with damaged values: %s", describe(damaged))
	}
}

func TestPlaceholdersReplaceEveryGeneratedValue(t *testing.T) {
	t.Parallel()
	const template = `{{ randNumeric 3 }} {{ randInt 5 9 }} {{ now.Year }} {{ uuidv4 }} {{ (genCA "a" 1).Key }}`
	request := oneTemplate(template).request()
	request.Placeholders = true
	result, asked := run(t, request, nil)
	text := strings.Repeat("x", 36)
	if got := describe(result); got != "templates/a.yaml = 111 4 1 "+text+" "+text || len(asked) > 0 {
		t.Errorf("got %s after the questions %v", got, asked)
	}
}

func TestAKeySaysWhichFunctionMadeTheValue(t *testing.T) {
	const password = "templates/a.yaml randAlphaNum 000000000000 1"
	for key, want := range map[string]struct{ random, same bool }{
		"templates/b.yaml randAlphaNum 000000000000 2":          {true, true},
		"templates/a.yaml randAlphaNum 000000000000 1 0badcafe": {true, true},
		"templates/a.yaml randAlphaNum 111111111111 1":          {true, false},
		"templates/a.yaml genPrivateKey 000000000000 1":         {true, false},
		"templates/a.yaml bcrypt 000000000000 1":                {false, false},
		"damaged":                                               {false, false},
	} {
		if random, same := IsRandomText(key), SameGenerator(key, password); random != want.random || same != want.same {
			t.Errorf("%s: random is %t, and same is %t", key, random, same)
		}
	}
}
