package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/testcluster"
)

// refuse answers as the API server would.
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
		// A stale cache: this watch reports nothing until it expires.
		rw.Header().Set("Content-Type", "application/json")
		_ = http.NewResponseController(rw).Flush() // fails only if the client has left
		<-ends.Done()
		fmt.Fprint(rw, `{"type":"ERROR","object":{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}}`)
	})
	w.write("b.yaml", configMap("b"))
	d := w.runBriskly()
	d.awaitLog(passFinished)

	// No delete rests on the cache.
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
	documents, refs := configMaps("c", 0, 8)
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
			r.Header.Set("Accept", "application/json") // discovery group by group
		}
		if strings.HasPrefix(r.URL.Path, "/apis/apps/") {
			refuse(rw, http.StatusServiceUnavailable, "down")
		} else {
			next.ServeHTTP(rw, r)
		}
	})
	w.write("a.yaml", anchor, configMap("new"))
	w.sync(1).has("API group apps does not answer", "1 created")
	proxy.Intercept(nil)
	w.sync(0).has("deleted: Deployment")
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
	w.grant("$NS", everything)
	w.grant("$NS-state", everything)
	w.write("a.yaml", anchor, account("leaving"))
	d := w.runBriskly("--as", "$NS-limited")
	w.awaitPresent("ServiceAccount/leaving")
	w.grant("$NS", "")
	w.eventually("the rights are gone", func() bool { return w.try("diff", w.dir, "--as", "$NS-limited").code == 2 })
	w.write("a.yaml", anchor, secret("new", "stringData: {a: "+marked+"}"))
	w.awaitStatus("forbidden")
	w.present("ServiceAccount/leaving")
	w.grant("$NS", everything)
	w.awaitPresent("Secret/new")
	w.awaitGone("ServiceAccount/leaving")
	d.get("/metrics").keepsSecrets()
}

func TestA23ASecretThatIsInvalidOrRefusedShowsNoValue(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{Webhooks: true})
	w.apply("test", webhookConfiguration(w.webhook(func(r *admissionv1.AdmissionRequest) string {
		if r.Name == "refused" {
			return "refusing " + string(r.Object.Raw)
		}
		return ""
	})))
	value := "stringData: {a: " + marked + "}"
	w.kubectl(secret("adopted", value), "apply", "-n", "$NS", "-f", "-")
	w.apply("test", secret("frozen", "immutable: true", value))
	w.write("refused.yaml", secret("refused", value))
	w.eventually("the webhook is in force", func() bool { return w.try("diff", w.dir).code == 2 })
	w.write("a.yaml",
		secret("adopted", "stringData: {b: "+marked+"}"), secret("frozen", "immutable: true", "stringData: {a: "+marked+"2}"),
		secret("invalid", "type: kubernetes.io/dockerconfigjson", "stringData: {.dockerconfigjson: "+marked+"}"),
		secret("warned", "type: kubernetes.io/tls", "stringData: {tls.crt: "+marked+", tls.key: "+marked+"}"),
		secret("mistyped", "type: ["+marked+"]"), secret("misplaced, password: "+marked, "password: "+marked))
	w.write("unparsable.yaml", secret("unparsable", "stringData: {a: *"+marked+"}"))
	w.channeld(2, "diff", w.dir, "-v", "10").has("+  b: '***'")
	w.channeld(2, "diff", w.dir, "--read-only")
	w.sync(1, "-v", "10").has("6 failed", "data[.dockerconfigjson] is invalid", "data is immutable", "unknown field ")
	d := w.run("-v", "10")
	d.awaitLog(passFinished)
	d.get("/metrics").keepsSecrets()
	w.channeld(0, "status", "-o", "yaml")
	w.events().has("Failed").keepsSecrets()
	output{w: w, text: w.field(recordRef, "")}.has("refused").keepsSecrets()

	base, _ := w.serve()
	w.channeld(1, "sync", strings.Replace(base, "//", "//user:"+marked+"@", 1)+"/missing.yaml?token="+marked, "--channel", "other", "-v", "10").has("404")
}

func TestNamesCannotForgeALineOrDriveTheTerminal(t *testing.T) {
	w := newWorld(t)
	const hostile = "x\x1b[2J\nforged\u009b"
	w.write(hostile+".yaml", object("rbac.authorization.k8s.io/v1", "Role", strconv.QuoteToASCII(hostile)), configMap(strconv.QuoteToASCII(hostile)))
	outputs := []output{w.channeld(2, "diff", w.dir), w.sync(1), w.channeld(0, "suspend", "--reason", hostile), w.channeld(0, "status"), w.channeld(0, "resume")}
	for _, format := range []string{"json", "yaml"} {
		outputs = append(outputs, w.channeld(0, "validate", w.dir, "-o", format), w.channeld(0, "status", "-o", format))
	}
	for _, format := range []string{"json", "text"} {
		d := w.run("--log-format", format)
		d.awaitLog("Pass finished")
		if format == "json" {
			outputs = append(outputs, d.get("/metrics"))
		}
		d.stop()
		outputs = append(outputs, d.log())
	}
	for _, o := range append(outputs, w.events()) {
		o.lacks("\x1b", "\nforged", "\u009b")
	}
}
