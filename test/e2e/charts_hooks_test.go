package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// asHook returns a name with the annotations of a hook.
func asHook(name, events string, weight int, policies string) string {
	const annotations = `{helm.sh/hook: "%s", helm.sh/hook-weight: "%d", helm.sh/hook-delete-policy: "%s"}`
	return name + ", annotations: " + fmt.Sprintf(annotations, events, weight, policies)
}

// namedJob returns a Job with more fields in its spec. A Job with completions: 0 succeeds without a Pod.
func namedJob(name, spec string) string {
	const template = "{spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}"
	return object("batch/v1", "Job", name, "spec: {"+spec+" backoffLimit: 0, template: "+template+"}")
}

// endJob sets the phase of a Job's Pod, as a kubelet would.
func endJob(w *world, name, phase string) {
	w.t.Helper()
	var pods []unstructured.Unstructured
	w.eventually("Job "+name+" has a Pod", func() bool {
		uid := w.field("Job/"+name, ".metadata.uid")
		pods = w.list("Pod", w.name, "batch.kubernetes.io/controller-uid="+uid)
		return uid != "" && len(pods) > 0 && w.field("Pod/"+pods[0].GetName(), ".status.phase") == "Pending"
	})
	w.patch("kubelet", "Pod/"+pods[0].GetName(), `{"status":{"phase":"`+phase+`"}}`, "status")
}

var versioned = templated("ConfigMap", "main", "data:", "  version: {{ .Values.version | default 1 | quote }}")

func TestHooksRunOnceForEachChangeInTheirOrder(t *testing.T) {
	w := newWorld(t)
	w.chart("app", "", versioned,
		namedJob(asHook("second", "pre-install,pre-upgrade", 10, ""), "completions: 0,"),
		namedJob(asHook("first", "pre-install", 9, "hook-succeeded"), "completions: 0,"),
		account(asHook("runner", "pre-install,post-install", -1, "before-hook-creation,hook-succeeded")),
		namedJob(asHook("upgrade", "post-upgrade", 0, ""), "completions: 0,"),
		namedJob(asHook("last", "post-install", 0, ""), "completions: 0, ttlSecondsAfterFinished: 0,"),
		namedJob(asHook("uninstall", "pre-delete", 0, ""), ""),
		claim(asHook("data", "pre-install,pre-upgrade", 0, "before-hook-creation,hook-succeeded")),
		strings.Replace(widgets, "widgets.$NS.test", asHook("widgets.$NS.test", "pre-install", -5, "hook-succeeded"), 1))
	w.channeld(1, "diff", w.dir).has(
		"would be created: Job $NS/first as a pre-install hook",
		"would be created: ConfigMap $NS/main",
		"Job $NS/last as a post-install hook",
	)

	_, writes := w.requests(func() { w.sync(0) })
	order := []int{
		indexOf(writes, "serviceaccounts/runner"),
		indexOf(writes, "jobs/first"),
		indexOf(writes, "jobs/second"),
		indexOf(writes, "configmaps/main"),
		indexOf(writes, "jobs/last"),
	}
	if order[0] < 0 || !slices.IsSorted(order) {
		t.Fatalf("the order of the writes is %q", writes)
	}
	w.deleted("Job/first", "ServiceAccount/runner", "Job/upgrade", "Job/uninstall")
	w.awaitGone("Job/last")
	w.present("Job/second", "PersistentVolumeClaim/data", widgetsRef)
	second, data := w.uid("Job/second"), w.uid("PersistentVolumeClaim/data")
	w.writesNothing(func() { w.sync(0) })
	w.channeld(0, "diff", w.dir)

	w.write("app/values.yaml", "version: 2")
	w.sync(0).has("Job $NS/second as a pre-upgrade hook", "Job $NS/upgrade as a post-upgrade hook").lacks("first", "last")
	equal(t, "whether the Job is the same", w.uid("Job/second") == second, false)
	equal(t, "the claim's UID", w.uid("PersistentVolumeClaim/data"), data)

	// A hook is never drift.
	w.delete("Job/second")
	d := w.run()
	d.awaitLog(passFinished)
	d.resync()
	w.awaitStatus("Ready")
	w.deleted("Job/second")
}

func TestAFailedHookDegradesItsAddonUntilARetryOrAChange(t *testing.T) {
	w := newWorld(t)
	w.chart("app", "",
		versioned,
		namedJob(asHook("migrate", "pre-upgrade", 0, "hook-failed"), ""),
		namedJob(asHook("check", "post-upgrade", 0, ""), ""),
	)
	w.write("other.yaml", anchor)
	w.sync(0)

	w.write("app/values.yaml", "version: 2")
	sync := startProcess(w, newCommand(w, binary, "sync", w.dir))
	endJob(w, "migrate", "Failed")
	sync.wait().exits(1).has("Job $NS/migrate has failed as a pre-upgrade hook", "BackoffLimitExceeded", "1 hook failed")
	w.channeld(1, "status", "--wait").has("addon app is Degraded")
	w.wantField("ConfigMap/main", ".data.version", "1")
	w.awaitGone("Job/migrate")
	w.writesNothing(func() { w.sync(1) })

	d := w.run()
	w.channeld(0, "retry", "app")
	w.awaitStatus("runs as a pre-upgrade hook")
	w.write("other.yaml", configMap("anchor", "data: {a: b}"))
	w.awaitField("ConfigMap/anchor", ".data.a", "b")
	endJob(w, "migrate", "Succeeded")
	w.awaitField("ConfigMap/main", ".data.version", "2")
	endJob(w, "check", "Failed")
	w.awaitStatus("Degraded", "has failed as a post-upgrade hook")
	eventsOf(w).has("Degraded: addon app")

	w.chart("app", "", versioned, namedJob(asHook("check", "post-upgrade", 0, ""), "completions: 0,"))
	w.eventually("the addon is ready", func() bool { return w.status().Addons[0].State == "Ready" })
	d.log().lacks(`"repaired"`)
}

func TestAHookThatEndsWhileNobodyWatchesIsNotRunTwice(t *testing.T) {
	w := newWorld(t)
	w.chart("app", "", versioned, namedJob(asHook("migrate", "pre-install", 0, ""), "ttlSecondsAfterFinished: 0,"))
	d := w.run()
	w.awaitPresent("Job/migrate")
	d.stop()
	endJob(w, "migrate", "Succeeded")
	w.awaitField("Job/migrate", `.status.conditions[?(@.type=="Complete")].status`, "True")
	w.sync(0).has("created: ConfigMap").lacks("created: Job")
	w.awaitGone("Job/migrate")
}

func TestHooksRunAgainForAWebhookThatIsCreatedAnew(t *testing.T) {
	w := newWorld(t)
	w.chart("app", "", object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "$NS"),
		namedJob(asHook("patch", "post-install,post-upgrade", 0, ""), "completions: 0,"))
	w.run()
	w.awaitStatus("Ready")
	first := w.uid("Job/patch")
	w.delete("ValidatingWebhookConfiguration/$NS")
	w.eventually("the Job has run again", func() bool {
		return !slices.Contains([]string{"", first}, w.field("Job/patch", ".metadata.uid"))
	})
	w.awaitStatus("Ready")
}

func TestAChangeCutsNoRunningHookShortAndRepeatsNoPreInstallHook(t *testing.T) {
	w := newWorld(t)
	w.chart("app", "",
		versioned,
		namedJob(asHook("prepare", "pre-install", 0, ""), "completions: 0,"),
		namedJob(asHook("migrate", "post-install", 0, ""), ""),
	)
	w.run()
	endJob(w, "migrate", "Running")
	w.awaitField("Job/migrate", ".status.active", "1")
	prepare, migrate := w.uid("Job/prepare"), w.uid("Job/migrate")

	w.write("app/values.yaml", "version: 2")
	w.awaitStatus("its last run is still going")
	w.wantField("ConfigMap/main", ".data.version", "2")
	equal(t, "the Jobs", w.uid("Job/prepare")+w.uid("Job/migrate"), prepare+migrate)
}

func TestAHookThatEndsDuringThePruneLeavesNoHold(t *testing.T) {
	w := newWorld(t)
	hook := configMap(asHook("hook", "post-upgrade", 0, ""))
	w.chart("app", "", versioned, hook, configMap("old"))
	w.sync(0)

	// The hook is applied after the prune has begun, and before its guards have their answer.
	pruning, hookApplied := make(chan struct{}), make(chan struct{})
	notePruning, noteApplied := sync.OnceFunc(func() { close(pruning) }), sync.OnceFunc(func() { close(hookApplied) })
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/pods"):
			notePruning()
			<-hookApplied
		case strings.HasSuffix(r.URL.Path, "/configmaps/hook") && r.Method == http.MethodPatch:
			<-pruning
			defer noteApplied()
		}
		next.ServeHTTP(rw, r)
	})
	w.chart("app", "", versioned, hook)
	w.write("app/values.yaml", "version: 2")
	w.sync(0).has("deleted: ConfigMap $NS/old")
}
