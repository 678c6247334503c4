package e2e

import (
	"fmt"
	"strings"
	"testing"

	"channeld.io/channeld/internal/testing/testcluster"
)

// These tests make sure that a change costs only what it touches.

func TestAnAddonIsNotAppliedAgainAfterItsTerminatingLeftoverHasGone(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, configMap("a"), configMap("slow"+finalizer), widgets)
	w.sync(0)
	w.write("a.yaml", anchor, configMap("a"))
	w.try("sync", w.dir).has("deleted: CustomResourceDefinition")
	w.patch("operator", "ConfigMap/slow", `{"metadata":{"finalizers":null}}`)
	w.awaitGone(widgetsRef, "ConfigMap/slow")
	_, writes := w.requests(func() { w.sync(0) })
	output{w: w, text: strings.Join(writes, "\n")}.lacks("configmaps/anchor", "configmaps/a?")
}

func TestAFlappingWorkloadDoesNotRewriteALargeRecordEachTime(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	for i := range 600 {
		w.write(fmt.Sprintf("an-addon-with-a-long-name-%d.yaml", i), configMap(fmt.Sprint("c", i)))
	}
	w.write("web.yaml", deployment("web", "replicas: 1,", ""))
	w.sync(0)
	d := w.run()
	d.awaitLog(passFinished)
	setReady := func(count int) {
		const format = `{"status":{"observedGeneration":1,"replicas":1,"updatedReplicas":1,"readyReplicas":%d,` +
			`"availableReplicas":%[1]d,"conditions":[{"type":"Available","status":"True"},` +
			`{"type":"Progressing","status":"True","reason":"NewReplicaSetAvailable"}]}}`
		d.after(func() { w.patch("controller", "Deployment/web", fmt.Sprintf(format, count), "status") }, passFinished)
	}
	const flaps = 15
	_, writes := w.requests(func() {
		for range flaps {
			setReady(1)
			setReady(0)
		}
	})
	if len(writes) >= 2*flaps {
		t.Errorf("%d flaps took %d writes", flaps, len(writes))
	}
	// Only good news waits.
	w.channeld(0, "status", "web").has("Progressing")
	setReady(1)
	w.channeld(0, "status", "--wait")
}

func TestTwoAddonsShareANamespaceThoughOneDependsOnTheOther(t *testing.T) {
	w := newWorld(t)
	shop := namespace("$NS-shop")
	w.write("app.yaml", shop, configMap("app, namespace: $NS-shop, annotations: {channeld.io/depends-on: operator}"))
	w.write("operator.yaml", shop, configMap("operator, namespace: $NS-shop"))
	w.channeld(1, "diff", w.dir).has("would have: 3 created").lacks("failed")
	w.sync(0).has("3 created")
	eventsOf(w).lacks("Failed")
	w.writesNothing(func() { w.sync(0) })
}

func TestASourceThatKeepsDroppingObjectsStarvesNoDelete(t *testing.T) {
	w := newWorld(t)
	git, commits := newPublisher(w), 0
	commit := func(more files) {
		commits++
		documents, _ := configMaps("stays", 200)
		more["base.yaml"], more["web.yaml"] = strings.Join(documents, "\n---\n"), configMap(fmt.Sprint("web", commits))
		git.publish(more)
		w.awaitPresent(fmt.Sprint("ConfigMap/web", commits))
	}
	w.runOn(git.link, "--prune-delay", "3s")
	commit(files{"old.yaml": configMap("old")})
	w.eventually("the old object is deleted", func() bool {
		commit(files{})
		return !isAlive(w, "ConfigMap/old")
	})
}
