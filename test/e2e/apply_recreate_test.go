package e2e

import (
	"strings"
	"testing"
)

func TestWhatHoldsNoDataIsRecreated(t *testing.T) {
	w := newWorld(t)
	revision := func(role, value string) {
		w.write("a.yaml", binding("a", role), job("", value), configMap("a", "immutable: true", "data: {a: "+value+"}"),
			object("storage.k8s.io/v1", "StorageClass", "$NS", "provisioner: test.io/"+value))
	}
	revision("view", "one")
	w.sync(0)
	revision("edit", "two")
	w.sync(0).has("4 recreated")
	w.wantField("RoleBinding/a", ".roleRef.name", "edit")
	w.wantField("Job/a", ".spec.template.spec.containers[0].image", "two")
}

// onlyPod waits until the current Job named a has exactly one Pod, and returns that Pod.
func onlyPod(w *world) string {
	w.t.Helper()
	w.awaitPresent("Job/a")
	selector := "batch.kubernetes.io/controller-uid=" + w.uid("Job/a")
	w.eventually("the Job has a Pod", func() bool { return len(w.list("Pod", "$NS", selector)) == 1 })
	return "Pod/" + w.list("Pod", "$NS", selector)[0].GetName()
}

func TestARunningJobIsReplacedOnlyWhenItHasFinished(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", job("", "one"))
	w.run()
	pod := onlyPod(w)
	w.patch("kubelet", pod, `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`, "status")
	w.awaitField("Job/a", ".status.ready", "1")
	w.write("a.yaml", job("", "two"))
	w.awaitStatus("its old version is still running")
	w.patch("kubelet", pod, `{"status":{"phase":"Succeeded","conditions":[]}}`, "status")
	w.awaitField("Job/a", ".spec.template.spec.containers[0].image", "two")
}

func TestAChangedSelectorNeedsLeaveToRecreate(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", deployment("a", "", ""))
	w.sync(0)
	reselected := func(metadata string) string {
		return strings.ReplaceAll(deployment("a"+metadata, "", ""), "app: a", "app: b")
	}
	w.write("a.yaml", reselected(""))
	w.sync(1).has("spec.selector", "immutable", `channeld.io/recreate: "true"`)
	w.write("a.yaml", reselected(`, annotations: {channeld.io/recreate: "true", channeld.io/prune: keep}`))
	w.sync(1).has("marked channeld.io/prune: keep")
	w.wantField("Deployment/a", ".spec.selector.matchLabels.app", "a")
	w.write("a.yaml", reselected(`, annotations: {channeld.io/recreate: "true"}`))
	w.sync(0).has("recreated")
	w.wantField("Deployment/a", ".spec.selector.matchLabels.app", "b")
}

func TestAnInvalidEditLeavesTheLiveObject(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", job("", "one"), binding("a", "view"))
	w.sync(0)
	uids := w.uid("Job/a") + w.uid("RoleBinding/a")
	w.write("a.yaml",
		job("backoffLimit: -1,", "two"),
		strings.Replace(binding("a", "edit"), "kind: ClusterRole", "kind: Clusterrole", 1),
	)
	w.sync(1).has("2 failed", "backoffLimit")
	equal(t, "the UIDs", w.uid("Job/a")+w.uid("RoleBinding/a"), uids)
}

func TestARenamedServiceTakesOverItsAddress(t *testing.T) {
	w := newWorld(t)
	// The server allocates the low ends of both ranges last, so no other test gets this port or this address.
	byPort, byIP := "type: NodePort, ports: [{port: 80, nodePort: 30012}]", "clusterIP: 100.64.0.12, ports: [{port: 80}]"
	w.write("a.yaml", anchor, service("port", byPort), service("ip", byIP))
	w.sync(0)
	w.write("a.yaml", anchor, service("port2", byPort+", sessionAffinity: Nonsense"), service("ip", byIP))
	w.sync(1).has("held: Service $NS/port")
	w.write("a.yaml", anchor, service("port2", byPort), service("ip2", byIP))
	w.sync(0).has("2 created, 2 deleted")
	w.wantField("Service/port2", ".spec.ports[0].nodePort", "30012")
	w.wantField("Service/ip2", ".spec.clusterIP", "100.64.0.12")
}

func TestAJobThatRemovesItselfRunsOncePerContent(t *testing.T) {
	w := newWorld(t)
	hook := webhookConfiguration("{service: {name: none, namespace: $NS}}")
	finish := func() {
		w.patch("kubelet", onlyPod(w), `{"status":{"phase":"Succeeded"}}`, "status")
		w.awaitGone("Job/a")
	}
	w.write("a.yaml", hook, job("ttlSecondsAfterFinished: 0,", "one"))
	w.sync(0)
	finish()
	w.writesNothing(func() { w.sync(0).has("2 unchanged") })
	w.write("a.yaml", "")
	w.sync(3)
	w.write("a.yaml", hook, job("ttlSecondsAfterFinished: 0,", "one"))
	d := w.run()
	d.awaitLog(passFinished)
	d.resync()
	w.deleted("Job/a")

	w.write("a.yaml", hook, job("ttlSecondsAfterFinished: 0,", "two"))
	finish()
	// The new configuration lacks the certificate that such a Job injects.
	w.delete("ValidatingWebhookConfiguration/$NS")
	finish()
	d.resync()
	equal(t, "the number of runs", d.count(`"action":"created"`), 2)
}

func TestRecreatingLosesNoClaimUnlessTheManifestAllowsIt(t *testing.T) {
	w := newWorld(t)
	revision := func(annotations, size string) {
		w.write("a.yaml",
			strings.Replace(claim("data, annotations: {"+annotations+"}"), "1Gi", size, 1),
			strings.ReplaceAll(deployment("db, annotations: {"+annotations+"}", "replicas: 0,", ""), "app: db", "app: db"+size))
	}
	const leave = `channeld.io/recreate: "true"`
	revision(leave+", channeld.io/prune: allow", "1Gi")
	w.sync(0)
	owner := "{apiVersion: apps/v1, kind: Deployment, name: db, uid: " + w.uid("Deployment/db") + "}"
	w.apply("controller", claim("owned, ownerReferences: ["+owner+"]"))
	uids := w.uid("PersistentVolumeClaim/data") + w.uid("Deployment/db")
	// Only the current manifest can allow a recreate.
	for _, annotations := range []string{"", `channeld.io/recreate: "false"`, leave} {
		revision(annotations, "2Gi")
		w.channeld(2, "diff", w.dir)
		w.sync(1).has("2 failed", "it may hold data", "it owns PersistentVolumeClaim $NS/owned")
		equal(t, "the UIDs", w.uid("PersistentVolumeClaim/data")+w.uid("Deployment/db"), uids)
	}
	revision(leave+", channeld.io/prune: allow", "2Gi")
	result := w.sync(0).has("recreated: Deployment")
	// Whether the old claim lingers on its finalizer depends on the controller's pace.
	if !strings.Contains(result.text, "recreated: PersistentVolumeClaim") {
		result.has("deleted: PersistentVolumeClaim", "created: PersistentVolumeClaim")
	}
}
