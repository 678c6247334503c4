package e2e

import (
	"path"
	"strings"
	"testing"

	"channeld.io/channeld/internal/testing/testcluster"
)

// chart writes a chart with one template. metadata is added to the chart's Chart.yaml.
func (w *world) chart(dir, metadata string, documents ...string) {
	w.t.Helper()
	w.write(dir+"/Chart.yaml", "apiVersion: v2\nname: "+path.Base(dir)+"\nversion: 1.0.0\n"+metadata)
	w.write(dir+"/templates/all.yaml", documents...)
}

// templated returns a manifest in block style, so that template actions can appear anywhere in it.
func templated(kind, name string, lines ...string) string {
	return "apiVersion: v1\nkind: " + kind + "\nmetadata:\n  name: " + name + "\n" + strings.Join(lines, "\n") + "\n"
}

var greeter = templated("ConfigMap", "{{ .Release.Name }}", "data:",
	"  word: {{ .Values.word | quote }}",
	"  namespace: {{ .Release.Namespace }}")

func TestAChartIsNamedInThreeWays(t *testing.T) {
	w := newWorld(t)
	w.chart("charts/greeter", "", greeter)
	w.write("charts/greeter/values.yaml", "word: default")
	w.write("values.yaml", "word: file")
	w.chart("folder", "annotations: {channeld.io/namespace: $NS-folder}", greeter)
	w.write("folder/values.yaml", "word: own")
	w.write("built/kustomization.yaml", `helmGlobals: {chartHome: ../charts}
helmCharts: [{name: greeter, releaseName: built, valuesInline: {word: inline}}]
patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: built}, data: {patched: "yes"}}'}]`)
	entries := []string{
		"name: entry, helm: {chart: charts/greeter, namespace: $NS-entry, valuesFiles: [values.yaml]}",
		"name: inline, helm: {chart: charts/greeter, releaseName: other, valuesFiles: [values.yaml], values: {word: wins}}",
		"name: folder, manifest: folder",
		"name: built, manifest: built",
	}
	w.write("channel.yaml", channelFile(entries...))

	revision := strings.Fields(w.channeld(0, "validate", w.dir).has("4 addons, 4 objects").text)[5]
	w.writesNothing(func() {
		w.channeld(1, "diff", w.dir, "--read-only").has("would be created: Namespace $NS-entry", "word: file")
	})
	w.channeld(1, "diff", w.dir).has("word: file")
	w.sync(0).has("created: Namespace $NS-entry for a chart", "at "+revision)
	w.wantField("ConfigMap/$NS-entry/entry", ".data", `{"namespace":"$NS-entry","word":"file"}`)
	w.wantField("ConfigMap/other", ".data", `{"namespace":"$NS","word":"wins"}`)
	w.wantField("ConfigMap/$NS-folder/folder", ".data.word", "own")
	w.wantField("ConfigMap/built", ".data", `{"namespace":"$NS","patched":"yes","word":"inline"}`)
	w.writesNothing(func() { w.sync(0).has("4 unchanged") })

	w.write("channel.yaml", channelFile(entries[1:]...))
	w.sync(0).has("deleted: ConfigMap $NS-entry/entry")
	w.present("Namespace/$NS-entry")
}

func TestAChartThatDoesNotRenderBreaksOnlyItsAddon(t *testing.T) {
	w := newWorld(t)
	good := templated("ConfigMap", "{{ .Release.Name }}")
	faults := map[string]struct {
		file, text, want string
	}{
		"required": {
			"templates/all.yaml",
			"a: b\n{{ required \"say which\" .Values.which }}",
			"required/templates/all.yaml:2: say which",
		},
		"syntax": {"templates/all.yaml", "\n\n{{ if }}", "syntax/templates/all.yaml:3: missing value for if"},
		"nil":    {"templates/all.yaml", "{{ .Values.a.b }}", "nil/templates/all.yaml:1: executing"},
		"yaml":   {"templates/all.yaml", "a: b\n  c: d", "yaml/templates/all.yaml: in line"},
		"text": {
			"templates/all.yaml",
			"just: text",
			"text/templates/all.yaml: in what it renders: it has no apiVersion",
		},
		"schema": {
			"values.schema.json",
			`{"properties": {"size": {"type": "integer"}}}`,
			"schema/values.schema.json, at the value size: got string, want integer",
		},
		"version": {
			"Chart.yaml",
			"apiVersion: v2\nname: version\nversion: 1.0.0\nkubeVersion: <1.20",
			`version/Chart.yaml: the chart's kubeVersion is "<1.20"`,
		},
		"dependency": {
			"Chart.yaml",
			"apiVersion: v2\nname: dependency\nversion: 1.0.0\ndependencies: [{name: sub, version: 1.0.0}]",
			"dependency sub is not in charts/",
		},
		"memory": {
			"templates/all.yaml",
			`{{ $s := "x" }}{{ range until 64 }}{{ $s = cat $s $s }}{{ end }}`,
			"memory/templates/all.yaml: rendering takes more than the limit of 512 MiB",
		},
		"time": {
			"templates/all.yaml",
			`{{ range 1000000000000 }}{{ end }}`,
			"time/templates/all.yaml: rendering takes more than the limit of 15s",
		},
	}
	for name := range faults {
		w.chart(name, "", good)
		w.write(name+"/values.yaml", "size: large")
	}
	w.sync(0)
	for name, fault := range faults {
		w.write(name+"/"+fault.file, fault.text)
	}
	w.write("other.yaml", configMap("other"))
	failed := w.sync(1).has("created: ConfigMap $NS/other")
	for name, fault := range faults {
		failed.has(fault.want)
		w.present("ConfigMap/" + name)
	}
}

func TestSubchartsFollowTheirConditions(t *testing.T) {
	w := newWorld(t)
	w.write(".channeldignore", "library")
	w.chart("library", "type: library")
	w.write("library/templates/_name.tpl", `{{ define "name" }}from-library{{ end }}`)
	w.chart("app", `dependencies:
- {name: sub, version: 1.0.0, condition: sub.enabled}
- {name: sub, version: 1.0.0, alias: second}
- {name: library, version: 1.0.0, repository: "file://../library"}`,
		templated("ConfigMap", `{{ include "name" . }}`, "data:", "  repeated: first", "  repeated: last"))
	shows := templated("ConfigMap", "{{ .Chart.Name }}", "data:", "  shared: {{ .Values.global.shared }}")
	w.chart("app/charts/sub", "", shows)
	w.write("app/crds/widgets.yaml", widgets)
	w.write("app/values.yaml", "global: {shared: everywhere}\nsub: {enabled: true}")
	w.sync(0).has("4 created")
	w.wantField("ConfigMap/second", ".data.shared", "everywhere")
	w.wantField("ConfigMap/from-library", ".data.repeated", "last")

	w.write("app/values.yaml", "global: {shared: everywhere}\nsub: {enabled: false}")
	w.write("app/crds/widgets.yaml", definition(widgetVersion("v1", true), widgetVersion("v2", false)))
	w.sync(0).has("deleted: ConfigMap $NS/sub", "updated: CustomResourceDefinition")
}

func TestAChartSeesTheClusterAsItNowIs(t *testing.T) {
	w := newWorld(t)
	w.chart("app", "",
		`{{ if .Capabilities.APIVersions.Has "$NS.test/v1/Widget" }}`+"\n"+widget("monitor")+"{{ end }}",
		templated("ConfigMap", "seen", "data:",
			`  found: {{ dig "data" "value" "nothing" (lookup "v1" "ConfigMap" .Release.Namespace "theirs") }}`,
			`  count: "{{ len (lookup "v1" "Service" .Release.Namespace "").items }}"`,
			`  apps: "{{ .Capabilities.APIVersions.Has "apps/v1" }}"`),
		`{{ if not (lookup "v1" "ConfigMap" .Release.Namespace "once") }}`+"\n"+configMap("once")+"{{ end }}")
	d := w.runBriskly()
	w.awaitField("ConfigMap/seen", ".data", `{"apps":"true","count":"0","found":"nothing"}`)
	once := w.uid("ConfigMap/once")

	w.apply("somebody", configMap("theirs", "data: {value: this}"), service("theirs", "ports: [{port: 80}]"), widgets)
	w.awaitField("ConfigMap/seen", ".data", `{"apps":"true","count":"1","found":"this"}`)
	w.awaitPresent(widgetRef("monitor"))
	d.resync() // A daemon that is stopped in the middle of a pass has not saved the record.
	d.stop()
	w.writesNothing(func() { w.sync(0) })
	equal(t, "the UID of what the chart declares only while it is missing", w.uid("ConfigMap/once"), once)
}

func TestOneSyncGivesAChartTheKindsThatItInstalls(t *testing.T) {
	w := newWorld(t)
	w.write("kinds.yaml", widgets)
	needsKinds := `{{ if not (.Capabilities.APIVersions.Has "$NS.test/v1") }}{{ fail "install the kinds first" }}{{ end }}`
	w.chart("app", "", needsKinds+"\n"+widget("a"))
	w.sync(0).has("created: Widget $NS/a")
}

func TestAChartIsBrokenByWhatTheClusterCannotTell(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	w.write("keep.yaml", anchor)
	w.apply("somebody", widgets)
	w.eventually("the kind is served", func() bool { _, _, err := resourceOf(w, widgetRef("a")); return err == nil })
	w.chart("app", "",
		configMap("always"),
		`{{ if .Capabilities.APIVersions.Has "$NS.test/v1" }}`+"\n"+configMap("conditional")+"{{ end }}",
	)
	w.sync(0).has("3 created")

	w.delete(widgetsRef)
	w.awaitGone(widgetsRef, "APIService/v1.$NS.test")
	w.apply("somebody", object("apiregistration.k8s.io/v1", "APIService", "v1.$NS.test",
		"spec: {group: $NS.test, version: v1, "+noBackend+"}"))
	w.sync(1).has("app/templates/all.yaml: it asks whether $NS.test/v1 is served", "does not answer")
	w.present("ConfigMap/conditional")
}

func TestAReleaseIsAnUpgradeFromItsFirstChange(t *testing.T) {
	w := newWorld(t)
	w.chart("app", "", templated("ConfigMap", "app", "data:",
		"  upgrade: '{{ .Release.IsUpgrade }}'",
		"  word: {{ .Values.word }}"))
	for _, step := range []struct{ word, upgrade string }{{"a", "false"}, {"a", "false"}, {"b", "true"}, {"a", "true"}} {
		w.write("app/values.yaml", "word: "+step.word)
		w.sync(0)
		w.wantField("ConfigMap/app", ".data.upgrade", step.upgrade)
	}
	w.delete(recordRef)
	w.sync(0).has("1 unchanged")
}
