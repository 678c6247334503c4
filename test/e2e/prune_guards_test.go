package e2e

import (
	"fmt"
	"testing"
)

func TestANamespaceIsHeldWhileAnythingElseLivesInIt(t *testing.T) {
	w := newWorld(t)
	inside := []string{
		deployment("web, namespace: $NS-home", "", "volumes: [{name: c, configMap: {name: c}}],"),
		service("web, namespace: $NS-home", "selector: {app: web}, ports: [{port: 80}]"), configMap("c, namespace: $NS-home"),
	}
	w.write("keep.yaml", anchor)
	w.write("home.yaml", namespace("$NS-home"))
	w.write("inside.yaml", inside...)
	w.sync(0)
	w.awaitPresent("Endpoints/$NS-home/web", "ServiceAccount/$NS-home/default", "ConfigMap/$NS-home/kube-root-ca.crt")
	w.eventually("there is a Pod", func() bool { return len(w.list("Pod", "$NS-home", "")) > 0 })

	w.remove("home.yaml")
	w.sync(3).has("held: Namespace $NS-home still holds the declared ConfigMap $NS-home/c and 2 more")
	w.apply("somebody", secret("theirs, namespace: $NS-home"))
	w.remove("inside.yaml")
	w.sync(3).has("held: Namespace $NS-home still holds Secret $NS-home/theirs: to delete it anyway", "3 deleted")

	w.runBriskly()
	w.awaitStatus("Writer:   daemon", "held: Namespace")
	w.delete("Secret/$NS-home/theirs")
	w.awaitGone("Namespace/$NS-home")
}

func TestANamespaceGoesTogetherWithItsOwnWorkloads(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor)
	w.write("home.yaml", namespace("$NS-home"), deployment("web, namespace: $NS-home", "", ""),
		service("web, namespace: $NS-home", "selector: {app: web}, ports: [{port: 80}]"))
	w.sync(0)
	w.awaitPresent("Endpoints/$NS-home/web")
	w.eventually("there is a Pod", func() bool { return len(w.list("Pod", "$NS-home", "")) > 0 })
	w.remove("home.yaml")
	w.sync(0, "--wait").has("3 deleted").lacks("terminating")
	equal(t, "whether the Namespace is gone", w.get("Namespace/$NS-home") == nil, true)
}

func TestADefinitionIsHeldWhileOthersHaveInstances(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, widgets, widget("ours"))
	w.sync(0)
	w.apply("somebody", widget("theirs"))
	w.write("a.yaml", anchor)
	w.sync(3).has("held: CustomResourceDefinition widgets.$NS.test still defines Widget $NS/theirs:")
	w.present(widgetRef("theirs"))
	w.deleted(widgetRef("ours"))
	w.delete(widgetRef("theirs"))
	w.sync(0)
	w.deleted(widgetsRef)
}

func TestAClaimStaysAndSoDoesWhatWouldTakeItAlong(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor)
	w.write("a.yaml", namespace("$NS-home"), claim("data, namespace: $NS-home"), configMap("owner"))
	w.sync(0)
	ownedBy := func(kind, name string) string {
		return fmt.Sprintf(", ownerReferences: [{apiVersion: v1, kind: %s, name: %s, uid: %s}]",
			kind, name, w.uid(kind+"/"+name))
	}
	w.apply("operator", secret("between"+ownedBy("ConfigMap", "owner")))
	w.apply("operator", claim("indirect"+ownedBy("Secret", "between")))
	w.remove("a.yaml")
	w.sync(3).has("PersistentVolumeClaim $NS-home/data may hold data",
		"Namespace $NS-home still holds PersistentVolumeClaim $NS-home/data",
		"ConfigMap $NS/owner owns PersistentVolumeClaim $NS/indirect")
	w.sync(3, "--allow-mass-prune")
	w.present(
		"Namespace/$NS-home",
		"PersistentVolumeClaim/$NS-home/data",
		"ConfigMap/owner",
		"PersistentVolumeClaim/indirect",
	)

	w.annotate("PersistentVolumeClaim/$NS-home/data", "channeld.io/prune", "allow")
	w.annotate("ConfigMap/owner", "channeld.io/prune", "keep")
	w.sync(0)
	w.deleted("Namespace/$NS-home")
	w.present("PersistentVolumeClaim/indirect")
}

func TestAConfigMapGoesOnceNoPodUsesIt(t *testing.T) {
	w := newWorld(t)
	revision := func(name string) {
		w.write("a.yaml", configMap(name), deployment("web", "", "volumes: [{name: c, configMap: {name: "+name+"}}],"))
	}
	revision("config-1")
	w.runBriskly()
	w.eventually("there is a Pod", func() bool { return len(w.list("Pod", "$NS", "")) == 1 })
	old := w.list("ReplicaSet", "$NS", "")[0].GetName()
	// With no kubelet the new Pod is never ready, so the old one stays.
	revision("config-2")
	w.awaitStatus("held: ConfigMap $NS/config-1 is still used by Pod $NS/" + old)
	w.present("ConfigMap/config-1")
	w.delete("ReplicaSet/" + old)
	w.awaitGone("ConfigMap/config-1")
}

const finalizer = ", finalizers: [test.io/cleanup]"

func removeFinalizers(w *world, ref string) {
	w.t.Helper()
	w.patch("operator", ref, `{"metadata":{"finalizers":null}}`)
}

func TestAResourceGoesWhileItsOperatorStillRuns(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor)
	w.write("operator.yaml", widgets, account("operator"), deployment("operator", "", ""))
	w.write("resource.yaml", widget("a"+finalizer))
	w.runBriskly()
	w.awaitPresent(widgetRef("a"))
	w.channeld(0, "prune", "disable")
	w.remove("operator.yaml", "resource.yaml")
	w.awaitStatus("held: Widget", "held: Deployment")
	w.channeld(0, "prune", "enable")
	w.awaitStatus("held: Deployment $NS/operator may be needed to finish deleting Widget $NS/a")
	w.deleted(widgetRef("a"))
	w.present("Deployment/operator", "ServiceAccount/operator", widgetsRef)
	removeFinalizers(w, widgetRef("a"))
	w.awaitGone("Deployment/operator", "ServiceAccount/operator", widgetsRef)
}

func TestAnObjectThatHangsOnAFinalizerIsShownAndBlocksNoChange(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, widgets, widget("a"+finalizer), account("earlier"))
	w.runBriskly()
	w.awaitPresent(widgetRef("a"))
	w.write("a.yaml", anchor, widgets)
	w.awaitStatus(
		"terminating: Widget $NS/a is being deleted and waits for finalizer test.io/cleanup",
		"held: ServiceAccount",
	)
	w.write("b.yaml", configMap("later"))
	w.awaitPresent("ConfigMap/later")
	w.channeld(0, "prune", "approve", w.status().Hold)
	w.awaitGone("ServiceAccount/earlier")
}

func TestKeepMarkersOfEveryToolCount(t *testing.T) {
	w := newWorld(t)
	documents, refs := []string{anchor, namespace("kube-node-lease")}, []string{"Namespace/kube-node-lease"}
	for i, marker := range []string{
		"annotations: {channeld.io/prune: keep}",
		"annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}",
		"labels: {kustomize.toolkit.fluxcd.io/prune: disabled}",
		"annotations: {argocd.argoproj.io/sync-options: 'Replace=true,Prune=false'}",
		"annotations: {argocd.argoproj.io/sync-options: Delete=false}",
		"annotations: {helm.sh/resource-policy: keep}",
		"annotations: {kapp.k14s.io/delete-strategy: orphan}",
		"annotations: {resources.gardener.cloud/keep-object: 'true'}",
		"annotations: {cli-utils.sigs.k8s.io/on-remove: keep}",
	} {
		documents = append(documents, configMap(fmt.Sprintf("c%d, %s", i, marker)))
		refs = append(refs, fmt.Sprint("ConfigMap/c", i))
	}
	w.write("a.yaml", documents...)
	w.sync(0)
	w.write("a.yaml", anchor)
	w.sync(0).has("10 kept")
	w.channeld(0, "uninstall", "--all").has("10 kept")
	w.present(refs...)
}
