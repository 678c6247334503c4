package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const splitOn = "metadata: {annotations: {channeld.io/split: resources}}\n"

// writeOverlay writes a kustomization that lists two directories, a chart and a file, and patches them.
func writeOverlay(w *world, head string) {
	w.write("kustomization.yaml", head+`namespace: $NS
resources: [dns, web, loose.yaml]
helmCharts: [{name: greeter, releaseName: greeter, valuesInline: {word: hello}}]
replicas: [{name: dns, count: 2}]
configMapGenerator: [{name: zones, behavior: merge, literals: [cluster=prod]}]
patches:
- patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: dns}, spec: {minReadySeconds: 5}}'
- patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: greeter}, data: {patched: "yes"}}'
- target: {kind: Deployment, name: web}
  patch: '[{"op": "add", "path": "/metadata/annotations", "value": {"team": "web"}}]'
`)
}

func writeOverlayParts(w *world) {
	w.write("dns/kustomization.yaml", "resources: [dns.yaml]\nconfigMapGenerator: [{name: zones, literals: [zone=a]}]")
	w.write("dns/dns.yaml", deployment("dns", "", "volumes: [{name: zones, configMap: {name: zones}}],"))
	w.write("web/kustomization.yaml", "resources: [web.yaml]")
	w.write("web/web.yaml", deployment("web", "", ""), namedJob("once", "completions: 0, ttlSecondsAfterFinished: 1000,"))
	w.write("loose.yaml", anchor)
	w.chart("charts/greeter", "", greeter, namedJob(asHook("hook", "post-install,post-upgrade", 0, ""), "completions: 0,"))
}

func addonNames(w *world) string {
	var names []string
	for _, addon := range w.status().Addons {
		names = append(names, addon.Name)
	}
	return strings.Join(names, " ")
}

func TestTurningTheSplitOnOrOffDeletesAndRestartsNothing(t *testing.T) {
	w := newWorld(t)
	writeOverlayParts(w)
	writeOverlay(w, "")
	w.sync(0)
	objects := func() (all []string) {
		workloads := slices.Concat(w.list("Deployment", w.name, ""), w.list("Job", w.name, ""))
		for _, object := range append(workloads, w.list("ConfigMap", w.name, "channeld.io/addon")...) {
			all = append(all, fmt.Sprint(object.GetUID(), object.Object["spec"], object.Object["data"]))
		}
		return all
	}
	before := objects()

	for _, step := range []struct{ head, addons string }{{splitOn, "dns greeter $NS web"}, {"", "$NS"}} {
		writeOverlay(w, step.head)
		w.sync(0).lacks("created", "deleted")
		equal(t, "the addons", addonNames(w), w.expand(step.addons))
		equal(t, "the objects", fmt.Sprint(objects()), fmt.Sprint(before))
		w.writesNothing(func() { w.sync(0) })
	}
	w.wantField("Deployment/dns", ".spec.replicas", "2")
	w.wantField("ConfigMap/greeter", ".data.patched", "yes")
}

func TestAPartOfASplitOverlayHasItsOwnOrderAndSuspension(t *testing.T) {
	w := newWorld(t)
	w.write("kustomization.yaml", splitOn+"resources: [first, second]")
	w.write("first/kustomization.yaml", "resources: [a.yaml]")
	w.write("first/a.yaml", slowWidgets, widget("a"))
	w.write("second/kustomization.yaml", "metadata: {annotations: {channeld.io/depends-on: first}}\nresources: [a.yaml]")
	w.write("second/a.yaml", configMap("second"))
	w.run()
	w.awaitStatus("waits for addon first")
	w.channeld(0, "suspend", "second")
	w.awaitPresent(widgetRef("a"))
	makeReady(w, "a")
	w.awaitStatus("Ready", "Suspended")
	w.deleted("ConfigMap/second")
	w.channeld(0, "resume", "second")
	w.awaitPresent("ConfigMap/second")
}

func TestABrokenPartOfASplitOverlayBreaksNoOther(t *testing.T) {
	for name, test := range map[string]struct {
		breakIt      func(*world)
		want, broken string
	}{
		"invalid YAML": {
			func(w *world) { w.write("dns/dns.yaml", "a: b\n c: d") },
			"dns/dns.yaml:2: invalid YAML",
			"dns",
		},
		"a missing folder": {func(w *world) { w.remove("dns") }, "no such file", "dns"},
		"a missing chart":  {func(w *world) { w.remove("charts") }, "chart charts/greeter", "greeter"},
		"an unset variable": {
			func(w *world) { w.write("dns/dns.yaml", deployment("dns", "", "hostname: '${UNSET}',")) },
			"variable UNSET is not set",
			"dns",
		},
		"a file with no key": {func(w *world) {
			key := withKey(w)
			withKey(w)
			encrypt(w, key, "loose.yaml", secret("a", "stringData: {a: b}"), onlyData...)
		}, "sops has no key", "$NS"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			writeOverlayParts(w)
			writeOverlay(w, splitOn)
			w.sync(0, "--var", "A=b")
			test.breakIt(w)
			w.write("web/web.yaml",
				deployment("web", "minReadySeconds: 7,", ""),
				namedJob("once", "completions: 0, ttlSecondsAfterFinished: 1000,"),
			)
			w.sync(1, "--var", "A=b").has(test.want, ": 1 updated").lacks("deleted", "created")
			w.wantField("Deployment/web", ".spec.minReadySeconds", "7")
			for _, addon := range w.status().Addons {
				equal(t, "whether addon "+addon.Name+" has failed", addon.State == "Failed", addon.Name == w.expand(test.broken))
			}
		})
	}
}

func TestAPartThatUsesAGeneratedNameOfABrokenOneIsLeftAsItIs(t *testing.T) {
	w := newWorld(t)
	writeOverlayParts(w)
	writeOverlay(w, splitOn)
	w.write("web/web.yaml", deployment("web", "", "volumes: [{name: zones, configMap: {name: zones}}],"))
	w.sync(0)
	spec := w.field("Deployment/web", ".spec")
	w.write("dns/dns.yaml", "a: b\n c: d")
	w.sync(1).has("addon web names zones, which comes from the broken addon dns")
	w.wantField("Deployment/web", ".spec", spec)
}
