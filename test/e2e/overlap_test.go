package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"channeld.io/channeld/internal/testing/testcluster"
	"channeld.io/channeld/internal/testing/testremote"
)

// These tests hold one request up while something else happens.

func isRecordWrite(r *http.Request) bool {
	return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/configmaps/channeld-")
}

// once is true of the first request that matches after it has been armed.
func once(armed *atomic.Bool, match func(*http.Request) bool) func(*http.Request) bool {
	return func(r *http.Request) bool { return match(r) && armed.CompareAndSwap(true, false) }
}

func TestAnAddonWithRollbackTakesACommitThatComesDuringItsDryRun(t *testing.T) {
	t.Parallel()
	for name, match := range map[string]func(*http.Request) bool{
		"the dry run":      func(r *http.Request) bool { return r.URL.Query().Has("dryRun") },
		"the kept content": func(r *http.Request) bool { return r.Method == http.MethodPost },
		"the record":       isRecordWrite,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			commit := func(value string) { w.write("app.yaml", configMap("a"+annotatedAs, "data: {a: "+value+"}")) }
			var armed atomic.Bool
			arrived, release := stallAt(w, once(&armed, match))
			commit("one")
			w.run()
			awaitGood(w, "app", 1)

			armed.Store(true)
			commit("two")
			<-arrived
			commit("three")
			awaitRenewals(w, 1)
			release()
			w.awaitField("ConfigMap/a", ".data.a", "three")
			commit("four")
			w.awaitField("ConfigMap/a", ".data.a", "four")
			w.channeld(0, "status", "--wait", "--good")
		})
	}
}

func TestASlowEventOfARepairCancelsNoRetryOfALaterCommit(t *testing.T) {
	w := newWorld(t)
	var holdsEvent, failing atomic.Bool
	arrived, released := make(chan struct{}), make(chan struct{})
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/events") && holdsEvent.CompareAndSwap(true, false) {
			close(arrived)
			<-released
		} else if applyOf("repairable")(r) && failing.Load() {
			refuse(rw, http.StatusInternalServerError, "injected")
			return
		}
		next.ServeHTTP(rw, r)
	})
	w.write("a.yaml", repairable)
	d := w.run()
	d.awaitLog(passFinished)
	holdsEvent.Store(true)
	awaitRepair(w)
	<-arrived

	failing.Store(true)
	w.write("a.yaml", configMap("repairable", "data: {a: new}"))
	w.awaitStatus("Failed", "injected")
	d.after(func() { close(released) }, `"action":"repaired"`)
	failing.Store(false)
	w.awaitField("ConfigMap/repairable", ".data.a", "new")
}

func TestARecordThatIsReplacedDuringAnArrivalIsNotOverwritten(t *testing.T) {
	w := newWorld(t)
	arrived, release := stallAt(w, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/serviceaccounts") })
	w.write("a.yaml", anchor)
	d := w.run()
	d.awaitLog(passFinished)
	w.write("b.yaml", account("new"))
	<-arrived

	const sign = `"notified":{"restored":"Failed"},`
	restored := strings.Replace(w.field(recordRef, ".data.state"), `"addons":`, sign+`"addons":`, 1)
	patch, err := json.Marshal(map[string]map[string]string{"data": {"serial": "100", "state": restored}})
	must(t, err)
	w.patch("backup", recordRef, string(patch))
	awaitRenewals(w, 1)
	release()
	w.awaitPresent("ServiceAccount/new")
	w.channeld(0, "status", "--wait")
	output{w: w, text: w.field(recordRef, ".data.state")}.has(`"restored":"Failed"`, `"name":"b"`)
}

// slowOverlay writes a split overlay, one of whose parts is remote. While the returned value is set, that part's
// server does not answer, and so the overlay is not built.
func slowOverlay(w *world, image string) *atomic.Bool {
	var hanging atomic.Bool
	base, fault := serveSource(w)
	fault.Store(new(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		_ = wait.PollUntilContextCancel(r.Context(), 10*time.Millisecond, true, func(context.Context) (bool, error) {
			return !hanging.Load(), nil
		})
		fmt.Fprint(rw, configMap("remote"))
	})))
	documents, _ := configMaps("c", 12)
	w.write("many/kustomization.yaml", "resources: [all.yaml]")
	w.write("many/all.yaml", documents...)
	w.write("app/kustomization.yaml", "resources: [app.yaml]")
	w.write("app/app.yaml", workload("Deployment", "app", image, ""))
	w.write("kustomization.yaml", splitOn+"resources: [many, app, '"+base+"/remote.yaml']")
	return &hanging
}

func TestAnAddonThatHasNotBeenRenderedHasNotLeft(t *testing.T) {
	w := newWorld(t)
	hanging := slowOverlay(w, testcluster.Works)
	w.sync(0)

	hanging.Store(true)
	d := w.run()
	w.awaitStatus("is still being fetched or built")
	w.channeld(0, "status").lacks("Leaving", "held", "prune approve")
	hanging.Store(false)
	w.awaitStatus("Progressing")

	// The same holds for an overlay that is too broken to name its addons.
	d.after(func() { w.write("kustomization.yaml", "resources: [") }, `"action":"failed"`)
	w.channeld(0, "status").has("addon many is not known").lacks("Leaving", "held", "prune approve")
	eventsOf(w).lacks("PruneHeld")
}

func TestWaitingForTheFixOfARollbackOutlastsASlowBuild(t *testing.T) {
	w := withPods(newWorld(t))
	var hanging atomic.Bool
	released := make(chan struct{})
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if hanging.Load() && strings.HasSuffix(r.URL.Path, "/configmaps/slow") {
			<-released
		}
		next.ServeHTTP(rw, r)
	})
	repository := testremote.NewRepository(t, w.dir)
	server := testremote.Serve(t, repository.Handler())
	commit := func(image, more string) string {
		w.chart("app", "annotations: {channeld.io/rollback-after: 2s}", workload("Deployment", "app", image, "")+more)
		return repository.Commit()
	}
	commit(testcluster.Works, "")
	w.runOn("http://"+server.Host+"/fleet.git", "--channel", "$NS", "--interval", "200ms")
	awaitGood(w, "app", 1)
	commit(testcluster.Crashes, "")
	w.awaitStatus("RolledBack")

	hanging.Store(true)
	fix := commit(testcluster.Works, `# {{ len (lookup "v1" "ConfigMap" "$NS" "slow") }}`)
	w.eventually("the channel is at the fix", func() bool { return w.status().Revision == fix })
	w.channeld(1, "status", "--wait", "--revision", fix, "--timeout", "1s").has("timed out")
	close(released)
	awaitRevision(w, fix)
}

func TestARetryIsCarriedOutOnceThoughItsRequestCannotBeRemoved(t *testing.T) {
	w := withPods(newWorld(t))
	var refusals atomic.Int64
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body) // A broken request fails at the API server.
		r.Body = io.NopCloser(bytes.NewReader(body))
		if isRecordWrite(r) && bytes.Contains(body, []byte(`"op":"remove"`)) {
			refusals.Add(1)
			refuse(rw, http.StatusInternalServerError, "injected")
			return
		}
		next.ServeHTTP(rw, r)
	})
	w.write("a.yaml", strings.Replace(namedJob("job", ""), "image: job", "image: "+testcluster.Crashes, 1))
	d := w.run()
	w.awaitStatus("Degraded")
	first := w.uid("Job/job")
	w.channeld(0, "retry", "a")
	w.eventually("the Job has run again", func() bool {
		return !slices.Contains([]string{"", first}, w.field("Job/job", ".metadata.uid"))
	})
	second := w.uid("Job/job")
	w.awaitField("Job/job", `.status.conditions[?(@.type=="Failed")].status`, "True")
	before := refusals.Load()
	w.eventually("the removal is tried again", func() bool { return refusals.Load() > before })
	d.resync()
	equal(t, "the Job", w.uid("Job/job"), second)
}

func TestARestoredRecordFromBeforeAnUpgradeLeavesNoHookWaiting(t *testing.T) {
	w := newWorld(t)
	commit := func(version string) {
		hook := namedJob(asHook("hook", "pre-upgrade", 0, ""), "completions: 0,")
		w.chart("app", "", configMap("main", "data: {a: "+version+"}"), hook)
		w.awaitField("ConfigMap/main", ".data.a", version)
		w.channeld(0, "status", "--wait")
	}
	w.write("anchor.yaml", anchor)
	w.run().awaitLog(passFinished)
	commit("one")
	older := w.field(recordRef, ".data.state")
	commit("two")
	hook, revision := w.uid("Job/hook"), w.status().Revision

	patch, err := json.Marshal(map[string]map[string]string{"data": {"serial": "1", "state": older}})
	must(t, err)
	w.patch("backup", recordRef, string(patch))
	awaitRevision(w, revision)
	equal(t, "the hook's Job", w.uid("Job/hook"), hook)
}
