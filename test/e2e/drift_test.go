package e2e

import (
	"slices"
	"strings"
	"testing"
)

func TestDriftIsRepairedByApplyingThatObjectAlone(t *testing.T) {
	w := newWorld(t)
	documents, _ := configMaps("c", 5)
	w.write("a.yaml", append(documents, configMap("a", "data: {a: ours}"), deployment("web", "", ""))...)
	d := w.run()
	w.awaitStatus("Progressing")
	for name, drift := range map[string]func(){
		"an edit":   func() { w.patch("kubectl-edit", "ConfigMap/a", `{"data":{"a":"theirs"}}`) },
		"a removal": func() { w.patch("kubectl-edit", "ConfigMap/a", `{"data":null}`) },
		"a delete":  func() { w.delete("ConfigMap/a") },
	} {
		_, writes := w.requests(func() {
			w.annotate("ConfigMap/c0", "added", name)
			d.after(drift, "1 repaired")
		})
		applies := slices.DeleteFunc(writes, func(write string) bool { return strings.Contains(write, "-state/") })
		if len(applies) != 1 || !strings.Contains(applies[0], "/configmaps/a?") {
			t.Fatalf("%s is answered by %q", name, applies)
		}
		w.wantField("ConfigMap/a", ".data.a", "ours")
	}
	eventsOf(w).has("DriftRepaired: addon a: ConfigMap $NS/a had been changed by kubectl-edit")
}

func TestSyncFindsDriftWithoutADaemon(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a", "data: {a: ours}"), secret("a", "stringData: {a: ours}"))
	w.write("b.yaml", anchor)
	w.sync(0)
	w.patch("kubectl-edit", "Secret/a", `{"stringData":{"a":"theirs"}}`)
	w.sync(0).has("repaired: Secret $NS/a had been changed by kubectl-edit", "1 repaired, 2 unchanged")
	w.writesNothing(func() { w.sync(0) })
}

func TestARestartedDaemonWritesNothing(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml",
		widgets,
		widget("a", "spec: {size: 1}"),
		configMap("a", `data: {"odd.key": "<&>"}`),
		service("a", "ports: [{port: 80}]"),
	)
	d := w.run()
	w.awaitStatus("Ready")
	d.stop()
	w.writesNothing(func() {
		w.sync(0)
		w.run().awaitLog(passFinished)
	})
}

func TestAWatchedKindSurvivesItsDefinitionBeingInstalledAgain(t *testing.T) {
	w := newWorld(t)
	for _, declared := range []bool{false, true} {
		w.apply("operator", widgets)
		w.write("a.yaml", widget("a", "spec: {size: 1}"))
		if declared {
			w.write("b.yaml", widgets)
		}
		d := w.run()
		w.awaitStatus("Writer:   daemon", "Ready")
		d.awaitLog(passFinished)
		w.awaitPresent(widgetRef("a"))
		definition := w.uid(widgetsRef)
		w.delete(widgetsRef)
		w.eventually("the definition has gone", func() bool { return w.field(widgetsRef, ".metadata.uid") != definition })
		if !declared {
			w.apply("operator", widgets)
		}
		w.awaitPresent(widgetRef("a"))
		w.patch("kubectl-edit", widgetRef("a"), `{"spec":{"size":2}}`)
		w.awaitField(widgetRef("a"), ".spec.size", "1")
		d.stop()
	}
}

func TestAnObjectThatLosesOurLabelIsMarkedAgain(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml",
		configMap("plain"),
		configMap("once, annotations: {channeld.io/apply: create-only}", "data: {a: declared}"),
	)
	w.run().awaitLog(passFinished)
	w.patch("kubectl-edit", "ConfigMap/once", `{"data":{"a":"edited"}}`)
	for _, ref := range []string{"ConfigMap/plain", "ConfigMap/once"} {
		for _, label := range []string{"channel", "addon"} {
			w.patch("kubectl-label", ref, `{"metadata":{"labels":{"channeld.io/`+label+`":null}}}`)
			w.awaitField(ref, ".metadata.labels", `{"channeld.io/addon":"a","channeld.io/channel":"$NS"}`)
		}
	}
	w.wantField("ConfigMap/once", ".data.a", "edited")
}
