package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"channeld.io/channeld/internal/testing/testcluster"
)

// Each of these tests keeps a request hanging until the test ends. So any result that the test sees did not depend
// on that request.

var repairable = configMap("repairable", "data: {a: ours}")

func awaitRepair(w *world) {
	w.t.Helper()
	w.patch("kubectl-edit", "ConfigMap/repairable", `{"data":{"a":"theirs"}}`)
	w.awaitField("ConfigMap/repairable", ".data.a", "ours")
}

// hang keeps matching requests from the server until their client gives up. It counts the requests that it has
// taken, and the requests that the client has given up.
func hang(proxy *testcluster.Proxy, match func(*http.Request) bool) (taken, ended *atomic.Int64) {
	taken, ended = &atomic.Int64{}, &atomic.Int64{}
	proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if !match(r) {
			next.ServeHTTP(rw, r)
			return
		}
		taken.Add(1)
		<-r.Context().Done()
		ended.Add(1)
	})
	return taken, ended
}

func TestAppliesThatHangDelayNoOtherAddon(t *testing.T) {
	w := newWorld(t)
	w.write("other.yaml", repairable, configMap("leaves"))
	taken, ended := hang(w.proxied(), func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/deployments/")
	})
	d := w.runBriskly()
	d.awaitLog(passFinished)
	var deployments []string
	for i := range 100 {
		deployments = append(deployments, deployment(fmt.Sprint("d", i), "replicas: 0,", ""))
	}
	w.write("slow.yaml", deployments...)
	w.eventually("applies hang", func() bool { return taken.Load() > 0 })

	awaitRepair(w)
	w.write("other.yaml", repairable, secret("new"))
	w.awaitPresent("Secret/new")
	w.awaitGone("ConfigMap/leaves")
	equal(t, "the number of applies that timed out", ended.Load(), 0)
	d.stop()
}

func TestDeletesThatHangDelayNoOtherAddon(t *testing.T) {
	w := newWorld(t)
	w.write("other.yaml", repairable)
	w.write("slow.yaml", account("slow"))
	taken, ended := hang(w.proxied(), func(r *http.Request) bool { return r.Method == http.MethodDelete })
	d := w.runBriskly()
	d.awaitLog(passFinished)
	w.remove("slow.yaml")
	w.eventually("the delete hangs", func() bool { return taken.Load() > 0 })

	awaitRepair(w)
	d.after(func() { w.write("other.yaml", repairable, secret("new")) }, "1 created")
	equal(t, "the number of deletes that timed out", ended.Load(), 0)
	d.stop()
}

func TestAURLThatHangsDelaysNeitherARepairNorACommitNorSIGTERM(t *testing.T) {
	w := newWorld(t)
	base, fault := serveSource(w)
	w.write("remote.yaml", configMap("remote"))
	w.write("local.yaml", repairable, configMap("leaves"))
	w.write("channel.yaml", channelFile(
		"name: local, manifest: local.yaml, prune: {auto: true}",
		"name: remote, manifest: '"+base+"/remote.yaml'",
	))
	d := w.runBriskly()
	w.awaitPresent("ConfigMap/remote")
	var ended atomic.Int64
	fault.Store(new(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
		ended.Add(1)
	})))
	w.write("local.yaml", repairable, secret("new"))
	w.awaitPresent("Secret/new")
	awaitRepair(w)
	w.present("ConfigMap/remote", "ConfigMap/leaves")
	equal(t, "the number of fetches that timed out", ended.Load(), 0)
	d.stop()
}

func TestAMissingNamespaceLeavesTheWatchOnItsKindOpen(t *testing.T) {
	w := newWorld(t)
	w.write("other.yaml", repairable)
	d := w.run()
	d.awaitLog(passFinished)
	reads, _ := w.requests(func() {
		w.write("broken.yaml", configMap("a, namespace: $NS-missing"))
		d.awaitLog("1 failed")
		awaitRepair(w)
	})
	output{w: w, text: strings.Join(reads, "\n")}.lacks("list /api/v1/configmaps")
}

func TestTheFixForAWebhookThatRefusesTheRecordIsApplied(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{Webhooks: true})
	var down atomic.Bool
	configuration := strings.Replace(webhookConfiguration(serveWebhook(w, func(r *admissionv1.AdmissionRequest) string {
		if down.Load() && r.Kind.Kind == "ConfigMap" {
			panic(http.ErrAbortHandler)
		}
		return ""
	})), "metadata.name: $NS", "metadata.name: $NS-state", 1)
	w.write("webhook.yaml", configuration, deployment("backend", "replicas: 1,", ""))
	d := w.run()
	d.awaitLog(passFinished)
	down.Store(true)
	w.eventually("the webhook is in force", func() bool { return w.try("resync").code != 0 })

	w.write("webhook.yaml", configuration, deployment("backend", "replicas: 2,", ""), account("new-kind"))
	w.awaitField("Deployment/backend", ".spec.replicas", "2")
	d.awaitLog("failed calling webhook")
	w.deleted("ServiceAccount/new-kind")
	down.Store(false)
	w.awaitPresent("ServiceAccount/new-kind")
}

// runWithStalledWatches starts a daemon whose first watches stay open and silent for good.
func runWithStalledWatches(w *world) *process {
	var stalling atomic.Bool
	stalling.Store(true)
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Get("watch") != "true" || !stalling.Load() {
			next.ServeHTTP(rw, r)
			return
		}
		rw.Header().Set("Content-Type", "application/json")
		_ = http.NewResponseController(rw).Flush() // fails only if the client has left
		<-r.Context().Done()
	})
	w.write("a.yaml", repairable)
	d := w.run()
	d.awaitLog(passFinished)
	stalling.Store(false)
	return d
}

func TestAWatchThatHasStalledIsReplaced(t *testing.T) {
	w := newWorld(t)
	d := runWithStalledWatches(w)
	awaitRepair(w)
	d.get("/healthz").exits(http.StatusOK)
}

func TestAFullPassDoesNotRelyOnAWatchThatHasStalled(t *testing.T) {
	w := newWorld(t)
	d := runWithStalledWatches(w)
	w.delete("ConfigMap/repairable")
	d.resync()
	w.present("ConfigMap/repairable")
	awaitRepair(w)
}

func TestTheDaemonListsAgainAfterEtcdIsRestored(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	w.write("a.yaml", repairable)
	w.sync(0)
	restore, err := w.cluster.Snapshot()
	must(t, err)
	d := w.run()
	d.awaitLog(passFinished)
	w.write("b.yaml", configMap("later"))
	w.awaitPresent("ConfigMap/later")
	// The daemon's watches get far ahead of the versions that the restored server hands out.
	for i := range 300 {
		w.annotate("ConfigMap/repairable", "example.com/count", fmt.Sprint(i))
	}
	must(t, restore())
	w.awaitPresent("ConfigMap/later")
	awaitRepair(w)
}

func TestASourceThatExpandsWithoutEndIsRefused(t *testing.T) {
	w := newWorld(t)
	aliases := "data: {a: &a " + strings.Repeat("x", 30000)
	for i := range 1000 {
		aliases += fmt.Sprintf(", k%d: *a", i)
	}
	for i := range 100 {
		w.write(fmt.Sprintf("aliases/%d.yaml", i), configMap(fmt.Sprint("c", i), aliases+"}"))
	}
	w.channeld(1, "validate", w.dir).has("alias")
	w.remove("aliases")
	w.write("scalars.yaml", configMap("a", "data: ["+strings.Repeat("1,", 15<<20)+"]"))
	w.channeld(1, "validate", w.dir).has("scalars.yaml", "values")
	w.remove("scalars.yaml")
	w.write("channel.yaml", "kind: Addons\nspec:\n  addons:\n  - &self {name: a, name: b, <<: *self}")
	w.channeld(1, "validate", w.dir).has("channel.yaml").lacks("goroutine")
}
