package e2e

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"channeld.io/channeld/internal/testing/promises"
	"channeld.io/channeld/internal/testing/testcluster"
)

// In these tests the source changes while an apply or a delete is under way.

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

func TestARevertStopsAPruneBeforeItsArrivalHasEnded(t *testing.T) {
	w := newWorld(t)
	deleting, listing := make(chan struct{}), make(chan struct{})
	mayDelete, mayList := make(chan struct{}), make(chan struct{})
	var reverted atomic.Bool
	noteDelete, noteList := sync.OnceFunc(func() { close(deleting) }), sync.OnceFunc(func() { close(listing) })
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodDelete {
			noteDelete()
			<-mayDelete
		} else if strings.HasSuffix(r.URL.Path, "/roles") && reverted.Load() {
			noteList()
			<-mayList
		}
		next.ServeHTTP(rw, r)
	})
	git := newPublisher(w)
	git.publish(files{"a.yaml": anchor, "first.yaml": service("first", "clusterIP: None"), "b.yaml": secret("b")})
	w.runOn(git.link, "--prune-delay", "100ms").awaitLog(passFinished)
	uid := w.uid("Secret/b")
	git.publish(files{"a.yaml": anchor})
	<-deleting

	reverted.Store(true)
	role := object("rbac.authorization.k8s.io/v1", "Role", "new")
	git.publish(files{"a.yaml": anchor, "b.yaml": secret("b"), "new.yaml": role})
	<-listing
	close(mayDelete)
	w.awaitGone("Service/first")
	awaitRenewals(w, 1)
	close(mayList)
	w.awaitPresent("Role/new")
	equal(t, "the Secret that is declared again", w.uid("Secret/b"), uid)
}

func TestAnAddonThatHasLostAllItsObjectsToASlowAddonIsForgotten(t *testing.T) {
	w := newWorld(t)
	var armed atomic.Bool
	arrived, release := stallAt(w, once(&armed, applyOf("moved")))
	git := newPublisher(w)
	git.publish(files{"a.yaml": anchor, "old.yaml": configMap("moved")})
	d := w.runOn(git.link)
	d.awaitLog(passFinished)
	armed.Store(true)
	git.publish(files{"a.yaml": anchor, "new.yaml": configMap("moved")})
	<-arrived
	w.awaitStatus("Leaving")
	release()
	w.eventually("the old addon is forgotten", func() bool { return len(w.status().Addons) == 2 })
}
