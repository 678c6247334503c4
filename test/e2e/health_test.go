package e2e

import (
	"strings"
	"testing"

	"channeld.io/channeld/internal/testing/testcluster"
)

func TestAFailedRolloutIsDegradedWithItsCause(t *testing.T) {
	w := newWorld(t)
	w.patch("test", "Namespace/$NS", `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"baseline"}}}`)
	w.write("image.yaml", deployment("image", "progressDeadlineSeconds: 8,", ""))
	w.write("refused.yaml", deployment("refused", "progressDeadlineSeconds: 1,", "hostPID: true,"))
	w.write("dependent.yaml", configMap("dependent, annotations: {channeld.io/depends-on: image}"))
	d := w.run()
	w.eventually("there is a Pod", func() bool { return len(w.list("Pod", "$NS", "")) > 0 })
	w.patch("kubelet", "Pod/"+w.list("Pod", "$NS", "")[0].GetName(),
		`{"status":{"containerStatuses":[{"name":"app","image":"app","imageID":"","ready":false,"restartCount":0,
  "state":{"waiting":{"reason":"ImagePullBackOff","message":"no such image"}}}]}}`, "status")

	const cause = "container app is in ImagePullBackOff: no such image"
	w.awaitStatus(
		"degraded: Deployment $NS/image has failed",
		cause,
		"degraded: Deployment $NS/refused",
		"violates PodSecurity",
	)
	w.channeld(1, "status", "--wait").has("is Degraded").lacks("timed out")
	w.eventually("there is an Event", func() bool { return strings.Contains(eventsOf(w).text, "Degraded: addon image: ") })
	eventsOf(w).has(cause)
	d.awaitLog(cause)
	d.get("/metrics").has(
		`channeld_addon_state{addon="image",state="Degraded"} 1`,
		`channeld_revision_info{revision="`+w.status().Revision+`"} 1`,
	)
	d.stop()
	w.sync(1, "--wait").has(cause, "2 objects degraded").lacks("timed out")
	w.channeld(1, "status", "--wait").has(cause)
	w.deleted("ConfigMap/dependent")

	w.remove("refused.yaml")
	w.write("image.yaml", deployment("image", "replicas: 0,", ""))
	w.sync(0, "--wait")
	w.present("ConfigMap/dependent")
}

// failJob ends a Job as its controller would.
func failJob(w *world, ref string) {
	w.t.Helper()
	w.awaitPresent(ref)
	const reason = `"status":"True","reason":"BackoffLimitExceeded","message":"it has failed too often"`
	w.patch("controller", ref, `{"status":{"startTime":"2020-01-01T00:00:00Z","failed":1,
  "conditions":[{"type":"FailureTarget",`+reason+`},{"type":"Failed",`+reason+`}]}}`, "status")
}

func TestAFailedJobStaysDegradedUntilItIsRetried(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	w.write("removes-itself.yaml", job("ttlSecondsAfterFinished: 0,", "job"))
	w.write("stays.yaml", strings.Replace(job("", "job"), "name: a", "name: b", 1))
	w.write("dependent.yaml", configMap("dependent, annotations: {channeld.io/depends-on: removes-itself}"))
	d := w.run()
	failJob(w, "Job/b")
	failJob(w, "Job/a")
	w.delete("Job/a")
	w.awaitStatus("degraded: Job $NS/a has failed", "degraded: Job $NS/b has failed", "BackoffLimitExceeded")
	d.stop()
	w.run().awaitLog(passFinished)
	w.channeld(0, "status", "removes-itself").has("degraded: Job $NS/a")
	w.deleted("ConfigMap/dependent", "Job/a")

	failed := w.uid("Job/b")
	w.channeld(1, "retry", "stay").has(`no addon "stay"`)
	w.channeld(0, "retry", "stays")
	w.eventually("the Job is new", func() bool {
		return isAlive(w, "Job/b") && w.field("Job/b", ".metadata.uid") != failed
	})
	w.deleted("Job/a")
	w.channeld(0, "retry", "removes-itself")
	w.awaitPresent("Job/a")
	w.eventually("nothing is degraded", func() bool { return !strings.Contains(w.try("status").text, "degraded:") })
	output{w: w, text: w.field(recordRef, ".metadata.annotations")}.lacks("retry")
}

func TestHealthIsNeitherTooEagerNorNeverTrue(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	w.write("class.yaml",
		widgets,
		object("storage.k8s.io/v1", "StorageClass", "late", "provisioner: test.io/disk",
			"volumeBindingMode: WaitForFirstConsumer"))
	w.write("claim.yaml", strings.Replace(claim("data"), "spec: {", "spec: {storageClassName: late, ", 1))
	w.write("always.yaml", deployment("always, annotations: {channeld.io/ready-when: always}", "", ""))
	w.write("hashed.yaml", widget("hashed"))
	w.write("synced.yaml", widget("synced, annotations: {channeld.io/ready-when: Synced}"))
	w.write("api.yaml", object("apiregistration.k8s.io/v1", "APIService", "v1.api.test",
		"spec: {group: api.test, version: v1, "+noBackend+"}"))
	w.sync(0)
	w.patch("operator", widgetRef("hashed"), `{"status":{"observedGeneration":"7d9f8b"}}`, "status")
	w.run()
	for _, addon := range []string{"claim", "always", "hashed"} {
		w.channeld(0, "status", addon, "--wait")
	}
	w.awaitStatus(
		"APIService v1.api.test is not ready: Available is False: ServiceNotFound",
		"Widget $NS/synced is not ready: it has no condition Synced yet",
	)
	w.patch("operator", widgetRef("synced"), `{"status":{"conditions":[{"type":"Synced","status":"True"}]}}`, "status")
	w.channeld(0, "status", "synced", "--wait")
}

func TestStatusSaysWhatKeepsANamespaceTerminating(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor)
	w.write("home.yaml", namespace("$NS-home, annotations: {channeld.io/prune: allow}"))
	w.runBriskly()
	w.awaitPresent("Namespace/$NS-home")
	w.apply("somebody", configMap("stuck, namespace: $NS-home"+finalizer))
	w.remove("home.yaml")
	w.awaitStatus("terminating: Namespace $NS-home", "test.io/cleanup")
	removeFinalizers(w, "ConfigMap/$NS-home/stuck")
}

func TestASuspendedAddonThatIsRenamedAndChangedIsNotReady(t *testing.T) {
	w := newWorld(t)
	w.write("old.yaml", configMap("a", "data: {a: old}"))
	w.run()
	w.channeld(0, "status", "--wait", "--channel", "$NS")
	w.channeld(0, "suspend", "old")
	w.remove("old.yaml")
	w.write("new.yaml", configMap("a", "data: {a: new}"), configMap("b"))
	w.awaitStatus("stays in addon old")
	w.channeld(0, "status", "new").has("Suspended")
	w.wantField("ConfigMap/a", ".data.a", "old")
}
