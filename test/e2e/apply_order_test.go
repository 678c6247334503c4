package e2e

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/internal/testing/testcluster"
)

func TestAResourceAndItsDefinitionApplyInOneSync(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", widget("other-addon, namespace: $NS-new"))
	w.write("z.yaml", widget("same-addon"), widgets, namespace("$NS-new"))
	w.sync(0).has("4 created")
	w.writesNothing(func() { w.sync(0) })
}

func TestAResourceFollowsWhenAnOperatorInstallsItsKind(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", widget("a"), anchor)
	w.sync(1).has("a.yaml:1: Widget $NS/a: kind Widget.$NS.test is not served", "created: ConfigMap")
	w.run().awaitLog("is not served")
	w.apply("operator", widgets)
	w.awaitPresent(widgetRef("a"))
	w.awaitStatus("Ready")
}

func TestOneFailureStopsNoOtherObject(t *testing.T) {
	w := newWorld(t)
	documents, refs := configMaps("c", 9)
	w.write("mixed.yaml", append(documents, configMap("Invalid_Name"))...)
	w.write("broken.yaml", "{{")
	for i := range 8 {
		w.write(fmt.Sprintf("addon%d.yaml", i), account(fmt.Sprint("a", i)))
		refs = append(refs, fmt.Sprint("ServiceAccount/a", i))
	}
	w.sync(1).has("17 created, 2 failed", "Invalid_Name", "broken.yaml:1")
	w.present(refs...)
	eventsOf(w).has("Failed: addon mixed: mixed.yaml:55: ConfigMap $NS/Invalid_Name")
	_, writes := w.requests(func() { w.sync(1) })
	equal(t, "the number of writes, which is that of the invalid object", len(writes), 1)
}

func TestAnAPIServiceWithoutABackendStopsNothing(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	dead := func(group string) string {
		return object("apiregistration.k8s.io/v1", "APIService", "v1beta1."+group,
			"spec: {group: "+group+", version: v1beta1, "+noBackend+"}")
	}
	awaitSilent := func(count int) {
		w.eventually("discovery fails in part", func() bool {
			w.admin.Forget()
			catalog, err := w.admin.Catalog(t.Context())
			return err == nil && len(catalog.Silent()) == count
		})
	}
	w.write("api.yaml", dead("metrics.k8s.io"))
	w.write("a.yaml", configMap("leaving"), namespace("$NS-a"), namespace("$NS-b"))
	w.sync(0)
	awaitSilent(1)
	w.write("a.yaml", configMap("arriving"), namespace("$NS-b"))
	w.sync(0).has("1 created, 2 deleted")

	// Any other API group may store objects, and deleting a Namespace would delete those objects unseen.
	w.apply("test", dead("storage.test.io"))
	awaitSilent(2)
	w.write("a.yaml", configMap("later"))
	w.sync(3).has("1 created, 1 deleted", "API group storage.test.io does not answer")
}

// serveWebhook serves an admission webhook on loopback, and returns the clientConfig that reaches the webhook.
func serveWebhook(w *world, review func(*admissionv1.AdmissionRequest) (refusal string)) string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var exchange admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&exchange) != nil {
			return
		}
		refusal := review(exchange.Request)
		exchange.Response = &admissionv1.AdmissionResponse{
			UID:     exchange.Request.UID,
			Allowed: refusal == "",
			Result:  &metav1.Status{Message: refusal},
		}
		_ = json.NewEncoder(rw).Encode(exchange) // the API server reports a broken answer
	}))
	w.t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return fmt.Sprintf("{url: %q, caBundle: %s}", server.URL, base64.StdEncoding.EncodeToString(authority))
}

// webhookConfiguration intercepts every write in the world's namespace.
func webhookConfiguration(clientConfig string) string {
	return object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "$NS", `webhooks:
- name: check.test.io
  failurePolicy: Fail
  sideEffects: None
  admissionReviewVersions: [v1]
  clientConfig: `+clientConfig+`
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
  rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE, DELETE]}]`)
}

func TestAFailClosedWebhookDoesNotBlockItsOwnInstall(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{Webhooks: true})
	var up atomic.Bool
	w.write("a-webhook.yaml", webhookConfiguration(serveWebhook(w, func(*admissionv1.AdmissionRequest) string {
		if !up.Load() {
			panic(http.ErrAbortHandler)
		}
		return ""
	})))
	w.write("backend.yaml",
		deployment("backend", "", ""),
		service("backend", "ports: [{port: 443}]"),
		widgets,
		widget("a"),
	)
	w.sync(0).has("5 created")

	// The webhook is real: it blocks a later change until its backend is up.
	w.write("later.yaml", configMap("later"))
	w.eventually("the webhook is in force", func() bool { return w.try("diff", w.dir).code == 2 })
	w.run().awaitLog("failed calling webhook")
	up.Store(true)
	w.awaitPresent("ConfigMap/later")
}

func TestDependsOnAndWaitFollowHealth(t *testing.T) {
	w := newWorld(t)
	w.write("channel.yaml", channelFile(
		"name: base, manifest: base.yaml, wait: true, prune: {auto: true}",
		"name: middle, manifest: middle.yaml, dependsOn: [base]",
		"name: top, manifest: top.yaml, dependsOn: [middle]",
		"name: free, manifest: free.yaml",
	))
	w.write("base.yaml", slowWidgets, widget("base"), configMap("old"))
	for _, name := range []string{"middle", "top", "free"} {
		w.write(name+".yaml", configMap(name))
	}
	w.sync(1, "--timeout", "3s").has(
		"timed out",
		"waiting: ConfigMap $NS/middle waits for addon base: Widget $NS/base is not ready",
		"created: ConfigMap $NS/free",
	)
	w.deleted("ConfigMap/middle", "ConfigMap/top")

	sync := startProcess(w, newCommand(w, daemonBinary, "sync", w.dir, "--wait"))
	makeReady(w, "base")
	sync.wait().exits(0).has("created: ConfigMap $NS/top")
	w.channeld(0, "status").lacks("Waiting", "Progressing", "Applied")

	w.write("base.yaml", slowWidgets, widget("base", "spec: {size: 2}"))
	w.runBriskly()
	w.awaitStatus("held: ConfigMap $NS/old stays until addon base is healthy", "Progressing")
	makeReady(w, "base")
	w.awaitGone("ConfigMap/old")
}

func TestSyncWaitNamesWhatIsNotReady(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", deployment("web", "", ""), anchor)
	w.sync(1, "--wait", "--timeout", "2s").has("timed out", "unready: Deployment $NS/web is not ready: ").
		lacks("unready: ConfigMap")
}

func TestAFixIsNotStuckBehindACommitThatIsNeverHealthy(t *testing.T) {
	w := newWorld(t)
	w.write("channel.yaml", channelFile(
		"name: a, manifest: a.yaml, wait: true",
		"name: b, manifest: b.yaml, dependsOn: [a]",
	))
	w.write("a.yaml", deployment("web", "replicas: 1,", ""))
	w.write("b.yaml", configMap("b"))
	w.run()
	w.awaitStatus("Progressing", "Waiting")
	w.write("a.yaml", deployment("web", "replicas: 0,", ""))
	w.awaitPresent("ConfigMap/b")
}

func TestATerminatingObjectIsMadeAgainOnceItIsGone(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a"))
	w.sync(0)
	uid := w.uid("ConfigMap/a")
	w.patch("operator", "ConfigMap/a", `{"metadata":{"finalizers":["test.io/cleanup"]}}`)
	w.delete("ConfigMap/a")
	w.sync(1, "--timeout", "1s").has("waiting: ConfigMap $NS/a is not applied yet", "test.io/cleanup")
	w.run().awaitLog(passFinished)
	removeFinalizers(w, "ConfigMap/a")
	w.awaitPresent("ConfigMap/a")
	equal(t, "whether the object is new", w.uid("ConfigMap/a") != uid, true)
}

func TestAnUnknownFieldIsAnErrorThatNamesIt(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml",
		widgets,
		widget("a", "spec: {sise: 1}"),
		deployment("a", "replica: 2,", ""),
		secret("a", "dta: {}"),
		configMap("a, lables: {a: b}"),
	)
	w.sync(1).has(
		"unknown field spec.sise",
		"unknown field spec.replica",
		"unknown field dta",
		"unknown field metadata.lables",
	)
	w.deleted(widgetRef("a"), "Deployment/a", "Secret/a", "ConfigMap/a")
}

func TestADeprecationWarningIsLoggedOnceWithItsObject(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", object("v1", "Endpoints", "old"))
	d := w.run()
	d.awaitLog(passFinished)
	d.resync()
	equal(t, "the number of warnings", d.count("deprecated"), 1)
	d.log().has(`"object":"Endpoints $NS/old","warning":"v1 Endpoints is deprecated`)
}

func TestAnAccountWithOnlyRolesWorks(t *testing.T) {
	w := newWorld(t)
	var err error
	_, w.kubeconfig, err = w.cluster.AddUser(w.name + "-limited")
	must(t, err)
	for _, ns := range []string{"$NS", "$NS-state"} {
		grantRule(w, ns, `{apiGroups: ["", apps, coordination.k8s.io], resources: ["*"], verbs: ["*"]}`)
	}
	w.write("a.yaml",
		anchor,
		configMap("a"),
		configMap("b"),
		configMap("far, namespace: $NS-state"),
		deployment("web", "", ""),
	)
	w.eventually("the Roles are in force", func() bool { return w.try("sync", w.dir).code == 0 })
	d := w.runBriskly()
	d.awaitLog(passFinished)
	w.delete("ConfigMap/$NS-state/far")
	w.awaitPresent("ConfigMap/$NS-state/far")
	w.write("a.yaml", anchor)
	w.awaitGone("ConfigMap/a", "ConfigMap/$NS-state/far", "Deployment/web")
	d.resync()
	d.log().lacks(`"ERROR"`, "incomplete")
	d.stop()
	w.channeld(0, "uninstall", "--all")
}

// grantRule gives the user $NS-limited one RBAC rule in a namespace. The rule replaces any earlier rule.
func grantRule(w *world, namespace, rule string) {
	w.t.Helper()
	const rbac = "rbac.authorization.k8s.io"
	w.apply("test",
		object(rbac+"/v1", "Role", "limited, namespace: "+namespace, "rules: ["+rule+"]"),
		object(rbac+"/v1", "RoleBinding", "limited, namespace: "+namespace,
			"roleRef: {apiGroup: "+rbac+", kind: Role, name: limited}", "subjects: [{kind: User, name: $NS-limited}]"))
}
