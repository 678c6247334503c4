package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"channeld.io/channeld/internal/testing/promises"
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

func TestAKindWhoseListHangsDelaysOnlyItsOwnAddon(t *testing.T) {
	w := newWorld(t)
	w.write("custom.yaml", widgets, widget("a"))
	w.write("other.yaml", repairable)
	w.sync(0)
	w.patch("kubectl-edit", "ConfigMap/repairable", `{"data":{"a":"theirs"}}`)
	_, ended := hang(w.proxied(), func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/widgets") })
	w.run()
	w.awaitField("ConfigMap/repairable", ".data.a", "ours")
	w.awaitStatus("addon custom is not known yet")
	awaitRepair(w)
	equal(t, "the number of lists that timed out", ended.Load(), 0)
	eventsOf(w).lacks("PruneHeld")
}

func TestAWaitDoesNotEndWhileARepairIsUnderWay(t *testing.T) {
	w := newWorld(t)
	var armed atomic.Bool
	arrived, release := stallAt(w, once(&armed, applyOf("repairable")))
	w.write("a.yaml", repairable)
	w.run()
	w.channeld(0, "status", "--wait", "--channel", "$NS")

	armed.Store(true)
	w.patch("kubectl-edit", "ConfigMap/repairable", `{"data":{"a":"theirs"}}`)
	<-arrived
	w.awaitStatus("repairable is being applied")
	w.channeld(1, "status", "--wait", "--timeout", "1s").has("addon a is Waiting")
	release()
	w.channeld(0, "status", "--wait")
	w.wantField("ConfigMap/repairable", ".data.a", "ours")
}

func TestAnApplyThatHangsDelaysNoOtherObjectOfItsAddon(t *testing.T) {
	w := newWorld(t)
	taken, ended := hang(w.proxied(), applyOf("slow"))
	w.write("a.yaml", repairable)
	w.run().awaitLog(passFinished)
	w.write("a.yaml", repairable, account("slow"))
	w.eventually("the apply hangs", func() bool { return taken.Load() > 0 })

	awaitRepair(w)
	w.write("a.yaml", repairable, account("slow"), secret("new"))
	w.awaitPresent("Secret/new")
	equal(t, "the applies of the object that hangs", [2]int64{taken.Load(), ended.Load()}, [2]int64{1, 0})
}

func TestAnObjectWaitsForWhatItNamesInAnAddonThatIsSlow(t *testing.T) {
	w := newWorld(t)
	arrived, release := stallAt(w, applyOf("config"))
	w.write("slow.yaml", configMap("config"))
	w.write("user.yaml", workload("Deployment", "user", testcluster.Works, ""))
	w.write("other.yaml", deployment("other", "", ""))
	w.run()
	<-arrived
	w.awaitPresent("Deployment/other")
	awaitRenewals(w, 1)
	w.deleted("Deployment/user")
	release()
	w.awaitPresent("Deployment/user")
}

func TestAPruneJudgesItsRemainingLeftoversAgainWhenTheSourceChanges(t *testing.T) {
	w := newWorld(t)
	arrived, release := stallAt(w, func(r *http.Request) bool { return r.Method == http.MethodDelete })
	w.write("a.yaml", anchor, service("first", "clusterIP: None"), configMap("config"))
	d := w.runBriskly()
	d.awaitLog(passFinished)
	w.write("a.yaml", anchor)
	<-arrived

	w.write("b.yaml", workload("Deployment", "user", testcluster.Works, "replicas: 0,"))
	w.awaitPresent("Deployment/user")
	release()
	w.awaitStatus("held: ConfigMap $NS/config")
	w.deleted("Service/first")
	w.present("ConfigMap/config")
	d.log().lacks(`"action":"failed"`)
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
	d.resync()
	equal(t, "whether the request was seen again", refusals.Load() > before, true)
	equal(t, "the Job", w.uid("Job/job"), second)
}

func TestALateApplyOfAMoveThatHasBeenRevertedIsUndone(t *testing.T) {
	t.Parallel()
	for name, answerIsLate := range map[string]bool{"the answer comes first": false, "the event comes first": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var armed atomic.Bool
			isMove := once(&armed, applyOf("moved"))
			arrived, released := make(chan struct{}), make(chan struct{})
			w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				if !isMove(r) {
					next.ServeHTTP(rw, r)
					return
				}
				close(arrived)
				<-released
				answer := httptest.NewRecorder()
				next.ServeHTTP(answer, r)
				if answerIsLate {
					<-time.After(200 * time.Millisecond) // The delay lets the watch's event overtake the answer.
				}
				maps.Copy(rw.Header(), answer.Header())
				rw.WriteHeader(answer.Code)
				_, _ = answer.Body.WriteTo(rw)
			})
			git := newPublisher(w)
			original := configMap("moved", "data: {a: original}")
			git.publish(files{"a.yaml": anchor, "b.yaml": original})
			d := w.runOn(git.link)
			d.awaitLog(passFinished)

			armed.Store(true)
			git.publish(files{"a.yaml": anchor + "\n---\n" + configMap("moved", "data: {a: moved}"), "b.yaml": account("b")})
			<-arrived
			git.publish(files{"a.yaml": anchor, "b.yaml": original, "c.yaml": account("c")})
			w.awaitPresent("ServiceAccount/c")
			awaitRenewals(w, 1)
			d.after(func() { close(released) }, `"object":"ConfigMap $NS/moved"`)
			w.awaitField("ConfigMap/moved", ".data.a", "original")
		})
	}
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

func TestAnObjectThatIsDeclaredAgainDuringItsDeleteComesBack(t *testing.T) {
	w := newWorld(t)
	arrived, release := stallAt(w, func(r *http.Request) bool { return r.Method == http.MethodDelete })
	git := newPublisher(w)
	git.publish(files{"a.yaml": anchor, "b.yaml": account("b")})
	d := w.runOn(git.link, "--prune-delay", "100ms")
	d.awaitLog(passFinished)
	w.breaksPromise(promises.KeepsDeclaredObjects, "the revert comes when the delete has already been sent")
	first := w.uid("ServiceAccount/b")
	git.publish(files{"a.yaml": anchor})
	<-arrived

	git.publish(files{"a.yaml": anchor, "b.yaml": account("b"), "c.yaml": account("c")})
	w.awaitPresent("ServiceAccount/c")
	awaitRenewals(w, 1)
	release()
	w.eventually("the account has been created again", func() bool {
		return !slices.Contains([]string{"", first}, w.field("ServiceAccount/b", ".metadata.uid"))
	})
}
