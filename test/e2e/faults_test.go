package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/testing/testcluster"
)

// refuse sends an error in the form that the API server uses.
func refuse(rw http.ResponseWriter, code int, message string) {
	answer := apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", 0, false).ErrStatus
	answer.TypeMeta, answer.Message = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, message
	if code == http.StatusGone {
		answer.Reason = metav1.StatusReasonExpired
	}
	rw.Header().Set("Content-Type", "application/json")
	rw.WriteHeader(code)
	_ = json.NewEncoder(rw).Encode(answer) // the client may have left
}

func TestSyncWaitsOutTooManyRequests(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, secret("a", "stringData: {a: "+marked+"}"))
	var seen sync.Map
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, again := seen.LoadOrStore(r.Method+r.URL.Path, true); again || r.Method == http.MethodGet {
			next.ServeHTTP(rw, r)
			return
		}
		rw.Header().Set("Retry-After", "1")
		refuse(rw, http.StatusTooManyRequests, "busy")
	})
	w.sync(0).has("2 created").lacks("busy")
}

func TestAKindThatTheServerWarmsUpIsAskedForAgainSoon(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor)
	var lists atomic.Int64
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path != "/api/v1/configmaps" || lists.Add(1) > 2 {
			next.ServeHTTP(rw, r)
			return
		}
		rw.Header().Set("Retry-After", "3600") // longer than any request may take
		refuse(rw, http.StatusTooManyRequests, "storage is (re)initializing")
	})
	w.sync(0).has("1 created")
}

func TestTheDaemonSurvivesWatchesThatExpire(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a", "data: {a: ours}"))
	var expiry atomic.Pointer[context.Context]
	first, expire := context.WithCancel(t.Context())
	expiry.Store(&first)
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		ends := *expiry.Load()
		if r.URL.Query().Get("watch") != "true" || ends != first {
			next.ServeHTTP(rw, r)
			return
		}
		// This watch acts like a stale cache: it reports nothing until it expires.
		rw.Header().Set("Content-Type", "application/json")
		_ = http.NewResponseController(rw).Flush() // fails only if the client has left
		<-ends.Done()
		const expired = `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}`
		fmt.Fprint(rw, `{"type":"ERROR","object":`+expired+`}`)
	})
	w.write("b.yaml", configMap("b"))
	d := w.runBriskly()
	d.awaitLog(passFinished)

	// channeld must not decide on a delete from its cache.
	w.annotate("ConfigMap/b", "channeld.io/prune", "keep")
	w.remove("b.yaml")
	d.awaitLog("is marked channeld.io/prune: keep")
	w.present("ConfigMap/b")

	w.patch("kubectl-edit", "ConfigMap/a", `{"data":{"a":"theirs"}}`)
	expiry.Store(new(t.Context()))
	expire()
	w.awaitField("ConfigMap/a", ".data.a", "ours")
}

func TestAContinueTokenThatExpiresLosesNoObject(t *testing.T) {
	w := newWorld(t)
	documents, refs := configMaps("c", 8)
	w.write("a.yaml", documents...)
	w.sync(0)
	var expired atomic.Bool
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		query := r.URL.Query()
		if query.Has("continue") && expired.CompareAndSwap(false, true) {
			refuse(rw, http.StatusGone, "the continue token is too old")
			return
		} else if query.Has("labelSelector") {
			query.Set("limit", "3")
			r.URL.RawQuery = query.Encode()
		}
		next.ServeHTTP(rw, r)
	})
	w.write("a.yaml", documents[:6]...)
	w.sync(0).has("2 deleted, 6 unchanged")
	w.deleted(refs[6:]...)
	equal(t, "whether a token expired", expired.Load(), true)
}

func TestAGroupThatDoesNotAnswerIsNotForgotten(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, deployment("a", "", ""))
	w.sync(0)
	proxy := w.proxied()
	proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/api" || r.URL.Path == "/apis" {
			r.Header.Set("Accept", "application/json") // This makes the client ask for each group separately.
		}
		if strings.HasPrefix(r.URL.Path, "/apis/apps/") {
			refuse(rw, http.StatusServiceUnavailable, "down")
		} else {
			next.ServeHTTP(rw, r)
		}
	})
	w.write("a.yaml", anchor, configMap("new"))
	w.sync(1).has("API group apps does not answer", "1 created")
	w.runBriskly().awaitLog("does not answer")
	proxy.Intercept(nil)
	w.awaitGone("Deployment/a")
}

// failLists makes every list of a resource fail while the returned value is true. Each error has another text.
func failLists(w *world, resource string) *atomic.Bool {
	var failing atomic.Bool
	var count atomic.Int64
	failing.Store(true)
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if failing.Load() && strings.HasSuffix(r.URL.Path, "/"+resource) {
			refuse(rw, http.StatusBadRequest, fmt.Sprint("request ", count.Add(1), " failed"))
		} else {
			next.ServeHTTP(rw, r)
		}
	})
	return &failing
}

func TestAnOperatorStaysWhileItsResourcesCannotBeListed(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor, widgets)
	w.write("operator.yaml", account("operator"))
	w.write("resource.yaml", widget("a"+finalizer))
	w.sync(0)
	failLists(w, "widgets")
	w.remove("operator.yaml", "resource.yaml")
	w.sync(1).has("held: ServiceAccount $NS/operator may be needed")

	// An error whose text varies is written to the record each time. That write must not start another pass.
	d := w.runBriskly()
	d.awaitLog(passFinished)
	awaitRenewals(w, 2)
	if passes := d.count(passFinished); passes > 20 {
		t.Fatalf("%d passes", passes)
	}
}

func TestBrakesHoldThoughAKindCannotBeListed(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a"), secret("stays"), secret("early"))
	w.sync(0)
	failing := failLists(w, "secrets")
	w.delete(recordRef)
	w.write("a.yaml", configMap("a"), secret("stays"))
	w.sync(1)
	failing.Store(false)
	w.sync(3).has("held: Secret $NS/early has the channel's marks, but the record does not know it")

	failLists(w, "limitranges")
	w.remove("a.yaml")
	w.write("wrong.yaml", account("wrong"), object("v1", "LimitRange", "wrong"))
	w.sync(1).has("3 held")
}

func TestASourceThatDiffersAtEveryPollIsNotChased(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, configMap("leaving"))
	base, fault := serveSource(w)
	w.channeld(0, "sync", base+"/a.yaml", "--channel", "$NS")
	var polls atomic.Int64
	fault.Store(new(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(rw, configMap("anchor", fmt.Sprintf("data: {poll: p%d}", polls.Add(1))))
	})))
	w.channeld(1, "sync", base+"/a.yaml", "--channel", "$NS", "--timeout", "2s").has("once two looks at the source agree")
	w.present("ConfigMap/leaving")
	if polls.Load() > 10 {
		t.Fatalf("%d polls", polls.Load())
	}
}

func TestTheDaemonSurvivesARestartOfTheAPIServer(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	w.write("a.yaml", configMap("a", "data: {a: ours}"), configMap("leaving"))
	d := w.runBriskly()
	d.awaitLog(passFinished)
	must(t, w.cluster.RestartAPIServer())
	w.write("a.yaml", configMap("a", "data: {a: ours}"))
	w.awaitGone("ConfigMap/leaving")
	w.patch("kubectl-edit", "ConfigMap/a", `{"data":{"a":"theirs"}}`)
	w.awaitField("ConfigMap/a", ".data.a", "ours")
}

func TestRightsThatAreWithdrawnAndGivenBack(t *testing.T) {
	w := newWorld(t)
	const everything = `{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`
	grantRule(w, "$NS", everything)
	grantRule(w, "$NS-state", everything)
	w.write("a.yaml", anchor, account("leaving"))
	d := w.runBriskly("--as", "$NS-limited")
	w.awaitPresent("ServiceAccount/leaving")
	grantRule(w, "$NS", "")
	w.eventually("the rights are gone", func() bool { return w.try("diff", w.dir, "--as", "$NS-limited").code == 2 })
	w.write("a.yaml", anchor, secret("new", "stringData: {a: "+marked+"}"))
	w.awaitStatus("forbidden")
	w.present("ServiceAccount/leaving")
	grantRule(w, "$NS", everything)
	w.awaitPresent("Secret/new")
	w.awaitGone("ServiceAccount/leaving")
	d.get("/metrics").keepsSecrets()
}
