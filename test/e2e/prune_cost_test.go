package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/testing/testcluster"
)

// ownedBy returns metadata to append to an object's name. The metadata makes the object a dependent of other
// objects.
func ownedBy(w *world, refs ...string) string {
	w.t.Helper()
	var owners []string
	for _, ref := range refs {
		owner := w.get(ref)
		owners = append(owners, fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, uid: %s}",
			owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID()))
	}
	return ", ownerReferences: [" + strings.Join(owners, ", ") + "]"
}

func clusterRole(name string) string {
	return object("rbac.authorization.k8s.io/v1", "ClusterRole", name)
}

func barePod(name, spec string) string {
	return object("v1", "Pod", name, "spec: {"+spec+" containers: [{name: app, image: app}]}")
}

// hideGroup answers discovery as an API server does that has not yet loaded a group's CRDs.
func hideGroup(group string) testcluster.Interceptor {
	return func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path != "/apis" {
			next.ServeHTTP(rw, r)
			return
		}
		r.Header.Del("Accept-Encoding")
		r.Header.Del("If-None-Match")
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		var groups apidiscoveryv2.APIGroupDiscoveryList
		if err := json.Unmarshal(answer.Body.Bytes(), &groups); err != nil {
			refuse(rw, http.StatusBadGateway, err.Error())
			return
		}
		groups.Items = slices.DeleteFunc(groups.Items, func(g apidiscoveryv2.APIGroupDiscovery) bool {
			return g.Name == group
		})
		rw.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		_ = json.NewEncoder(rw).Encode(groups) // the client may have left
	}
}

func TestANamespaceIsHeldWhileDiscoveryLacksTheKindThatIsInIt(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor)
	w.write("home.yaml", namespace("$NS-home"))
	w.sync(0)
	w.apply("somebody", widgets, widget("database, namespace: $NS-home"))
	w.remove("home.yaml")
	proxy := w.proxied()
	proxy.Intercept(hideGroup(w.name + ".test"))
	w.sync(3).has("held: Namespace $NS-home")
	w.channeld(3, "uninstall", "home").has("held: Namespace $NS-home")
	proxy.Intercept(nil)
	w.sync(3).has("still holds Widget $NS-home/database")
	w.present("Namespace/$NS-home", widgetRef("$NS-home/database"))
}

func TestAnOwnerIsHeldForWhatTheGarbageCollectorWouldTakeAlong(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor, widgets, widget("a"), namespace("$NS-tenant"), claim("data, namespace: $NS-tenant"))
	w.write("owners.yaml", clusterRole("$NS-tenant"), clusterRole("$NS-definition"), clusterRole("$NS-cheap"))
	w.sync(0)
	ownedDefinition := "name: widgets.$NS.test" + ownedBy(w, "ClusterRole/$NS-definition")
	w.apply("operator",
		namespace("$NS-tenant"+ownedBy(w, "ClusterRole/$NS-tenant")),
		namespace("$NS-empty"+ownedBy(w, "ClusterRole/$NS-cheap")),
		strings.Replace(widgets, "name: widgets.$NS.test", ownedDefinition, 1))
	w.remove("owners.yaml")
	w.sync(3).has(
		"ClusterRole $NS-tenant owns Namespace $NS-tenant",
		"ClusterRole $NS-definition owns CustomResourceDefinition widgets.$NS.test",
		"deleted: ClusterRole $NS-cheap",
	)
	w.awaitGone("Namespace/$NS-empty")
	w.present("PersistentVolumeClaim/$NS-tenant/data", widgetRef("a"))
}

func TestAnOperatorStaysWhileItsDefinitionHasInstances(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor)
	w.write("operator.yaml", widgets, account("operator"), deployment("operator", "", ""))
	w.sync(0)
	w.apply("somebody", widget("theirs"))
	w.remove("operator.yaml")
	w.sync(3).has("held: Deployment $NS/operator stays with its addon", "Widget $NS/theirs", "3 held")
	w.delete(widgetRef("theirs"))
	w.sync(0).has("3 deleted")
}

func TestWhatChanneldOnlyAddedToIsReleased(t *testing.T) {
	w := newWorld(t)
	w.apply("kubelet", object("v1", "Node", "$NS", "spec: {unschedulable: true}"))
	t.Cleanup(func() { _ = w.admin.Core.Nodes().Delete(context.Background(), w.name, metav1.DeleteOptions{}) })
	w.apply("kubeadm", configMap("coredns", "data: {Corefile: theirs, zones: theirs}"))
	w.apply("an-operator", configMap("shared", "data: {theirs: x}"))
	w.kubectl(configMap("whole", "data: {a: old}"), "apply", "-n", "$NS", "-f", "-")
	w.write("keep.yaml", anchor)
	w.write("a.yaml", object("v1", "Node", "$NS, labels: {rack: a}"), configMap("coredns", "data: {Corefile: ours}"),
		configMap("shared", "data: {ours: x}"), configMap("whole", "data: {a: new}"))
	w.sync(0).has(
		"adopted: ConfigMap $NS/coredns as shared with its other managers, with changes to data.Corefile",
		"adopted: ConfigMap $NS/whole with changes to data.a",
	)

	w.remove("a.yaml")
	w.channeld(1, "diff", w.dir).has(
		"would be released: Node $NS",
		"would be released: ConfigMap $NS/coredns",
		"would be deleted: ConfigMap $NS/whole",
	)
	d := w.runBriskly()
	d.awaitLog("1 deleted, 3 released")
	d.log().has(`"action":"released"`)
	d.get("/metrics").has(`channeld_objects_total{action="released"} 3`)
	eventsOf(w).has("Released: addon a: ")
	w.wantField("ConfigMap/coredns", ".data", `{"Corefile":"ours","zones":"theirs"}`)
	w.wantField("ConfigMap/coredns", ".metadata.labels", "")
	w.wantField("Node/$NS", ".metadata.labels", `{"rack":"a"}`)
	w.present("ConfigMap/shared")
	w.deleted("ConfigMap/whole")
}

func TestWhatIsStillNamedIsHeld(t *testing.T) {
	w := newWorld(t)
	cronJob := object("batch/v1", "CronJob", "nightly", `spec: {schedule: "@yearly",
  jobTemplate: {spec: {template: {spec: {
  restartPolicy: Never, volumes: [{name: c, configMap: {name: script}}], containers: [{name: job, image: job}]}}}}}`)
	w.write("keep.yaml", anchor, cronJob)
	w.write("a.yaml",
		configMap("script"),
		account("runner"),
		object("storage.k8s.io/v1", "StorageClass", "$NS", "provisioner: test.io/disk"),
	)
	w.sync(0)
	w.apply("somebody",
		barePod("theirs", "serviceAccountName: runner,"),
		strings.Replace(claim("theirs"), "spec: {", "spec: {storageClassName: $NS, ", 1),
	)
	w.remove("a.yaml")
	w.sync(3).has("ConfigMap $NS/script is still used by the declared CronJob $NS/nightly",
		"ServiceAccount $NS/runner is still used by Pod $NS/theirs",
		"StorageClass $NS is still used by PersistentVolumeClaim $NS/theirs")

	w.delete("Pod/theirs")
	w.awaitGone("Pod/theirs")
	w.annotate("StorageClass/$NS", "channeld.io/prune", "allow")
	w.write("keep.yaml", anchor)
	w.sync(0).has("4 deleted")
}

func TestAStandingHoldCostsFewRequestsHoweverManyKindsThereAre(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	kinds := 40
	if *soak {
		kinds = 300
	}
	for i := range kinds {
		w.apply("somebody", strings.ReplaceAll(widgets, "$NS.test", fmt.Sprintf("g%d.test", i)))
	}
	w.write("keep.yaml", anchor)
	w.write("home.yaml", namespace("$NS-home"))
	w.sync(0)
	w.apply("somebody", secret("theirs, namespace: $NS-home"))
	w.remove("home.yaml")
	d := w.runBriskly()
	d.awaitLog("still holds Secret")

	// The daemon checks the hold again with backoff, so it checks most often now.
	reads, _ := w.requests(func() { awaitRenewals(w, 4) })
	if len(reads) > 8 {
		t.Errorf("an idle daemon made %d requests: %q", len(reads), reads)
	}
	reads, _ = w.requests(func() {
		d.after(func() { w.write("keep.yaml", configMap("anchor", "data: {a: b}")) }, "1 updated")
	})
	reads = slices.DeleteFunc(reads, func(r string) bool { return strings.Contains(r, "theirs") })
	if len(reads) > 0 {
		t.Errorf("an unrelated commit made requests: %q", reads)
	}
	d.stop()
	reads, _ = w.requests(func() { w.sync(3) })
	if len(reads) > 20 {
		t.Errorf("a sync with a standing hold made %d requests: %q", len(reads), reads)
	}
}

func TestTheGuardsRequestsDoNotGrowWithOthersObjects(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	w.write("keep.yaml", anchor)
	w.write("role.yaml", clusterRole("$NS"))
	w.sync(0)
	indexes := make([]int, 200)
	if *soak {
		indexes = make([]int, 2000)
	}
	for i := range indexes {
		indexes[i] = i
	}
	parallel.Each(indexes, 8, func(i int) {
		w.apply("somebody", configMap(fmt.Sprint("owner", i)))
		w.apply("somebody", claim(fmt.Sprint("data", i)+ownedBy(w, fmt.Sprint("ConfigMap/owner", i))))
	})
	w.remove("role.yaml")
	reads, writes := w.requests(func() { w.sync(0).has("1 deleted") })
	if len(reads)+len(writes) >= 30 {
		t.Errorf("one delete took %d requests: %q", len(reads)+len(writes), reads)
	}
}
