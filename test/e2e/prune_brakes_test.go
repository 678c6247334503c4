package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

func approveHold(w *world) {
	w.t.Helper()
	w.channeld(0, "prune", "approve", w.status().Hold)
}

func TestSeveralCommitsThatShrinkTheChannelCountTogether(t *testing.T) {
	w := newWorld(t)
	documents, refs := configMaps("c", 60)
	for _, count := range []int{60, 42, 30} {
		w.write("a.yaml", documents[:count]...)
		w.sync(0)
	}
	w.write("a.yaml", documents[:21]...)
	w.sync(3).has("21 of the 60 objects that it had within the last hour", "(brake mass)")
	w.present(refs[21:30]...)
	approveHold(w)
	w.sync(0).has("9 deleted")
	w.write("a.yaml", documents[:20]...)
	w.sync(0).has("1 deleted")
}

func TestACriticalAddonIsHeldUnlessItIsReplaced(t *testing.T) {
	w := newWorld(t)
	dns := func(name string) string {
		return deployment(name, "replicas: 0,", "priorityClassName: system-cluster-critical,")
	}
	w.write("keep.yaml", anchor)
	w.write("dns.yaml", dns("old"), configMap("zones"))
	w.sync(0)
	w.write("dns.yaml", dns("new"), configMap("zones"))
	w.sync(0).has("deleted: Deployment $NS/old")
	w.remove("dns.yaml")
	w.sync(3).has(
		"Deployment $NS/new runs at priority system-cluster-critical",
		"ConfigMap $NS/zones leaves with",
		"(brake critical)",
	)
	equal(t, "the brake in the status", w.status().Problems[0].Brake, "critical")
	approveHold(w)
	w.sync(0).has("2 deleted")
}

func TestALoadBalancerIsHeldOnceItHasAnAddress(t *testing.T) {
	w := newWorld(t)
	const spec = "type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]"
	w.write("keep.yaml", anchor)
	w.write("ingress.yaml", service("public", spec), service("pending", spec))
	w.sync(0)
	w.patch("cloud", "Service/public", `{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.1"}]}}}`, "status")
	w.remove("ingress.yaml")
	w.sync(3, "--allow-mass-prune").has(
		"Service $NS/public has the address 192.0.2.1",
		"(brake address)",
		"deleted: Service $NS/pending",
	)
	w.annotate("Service/public", "channeld.io/prune", "allow")
	w.sync(0).has("deleted: Service $NS/public")
}

func TestWhatStandsForSomethingElsewhereIsHeld(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor, strings.Replace(widgets, "plural: widgets", "plural: widgets, categories: [managed]", 1))
	w.write("database.yaml",
		widget("database"+finalizer),
		configMap("asked, annotations: {argocd.argoproj.io/sync-options: Prune=confirm}"),
	)
	w.sync(0)
	w.remove("database.yaml")
	w.sync(3).has("Widget $NS/database has the finalizer test.io/cleanup", "(brake external)", "(brake confirm)")
	w.present(widgetRef("database"), "ConfigMap/asked")
	approveHold(w)
	w.try("sync", w.dir).has("deleted: Widget $NS/database")
}

func TestARenamedWorkloadStaysUntilItsReplacementIsHealthy(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, deployment("old", "", ""))
	w.runBriskly()
	w.awaitPresent("Deployment/old")
	// With no kubelet only a Deployment of no replicas is healthy.
	w.write("a.yaml", anchor, deployment("new", "", ""))
	w.awaitStatus("held: Deployment $NS/old stays until its replacement Deployment $NS/new is healthy")
	w.present("Deployment/old")
	w.write("a.yaml", anchor, deployment("new", "replicas: 0,", ""))
	w.awaitGone("Deployment/old")
}

func TestDisabledPruningFollowsObjectsToARenamedAddon(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor)
	w.write("old.yaml", configMap("a"))
	w.sync(0)
	w.channeld(0, "prune", "disable", "old")
	w.remove("old.yaml")
	w.write("new.yaml", configMap("a"))
	w.sync(0)
	w.remove("new.yaml")
	w.sync(3).has("held: ConfigMap $NS/a")
	w.channeld(0, "prune", "enable", "new")
	w.sync(0).has("1 deleted")
}

func TestForgettingTheNamespaceFlagChangesNothing(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("$NS"))
	w.sync(0)
	command := newCommand(w, binary, "sync", w.dir)
	command.Args = slices.Delete(command.Args, 3, 5) // -n and its value
	w.writesNothing(func() { runToEnd(w, command).exits(0).has("1 unchanged") })
}

func TestChannelsOfOneNameLeaveEachOtherAlone(t *testing.T) {
	w := newWorld(t)
	other := worldIn(t, shared)
	asNamesake := []string{"--channel", w.name, "-n", w.name}
	w.write("a.yaml", configMap("ours"))
	other.write("a.yaml", configMap("theirs"))
	for range 2 {
		w.sync(0).lacks("held", "deleted")
		other.sync(0, asNamesake...).lacks("held", "deleted")
	}
	other.channeld(0, append([]string{"uninstall", "--all"}, asNamesake...)...).has("1 deleted")
	w.present("ConfigMap/ours")
}

func TestAnEditInPlaceStartsTheDelayAgain(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor)
	w.write("last.yaml", configMap("last"))
	d := w.run("--prune-delay", "5s")
	w.awaitPresent("ConfigMap/last")
	uid := w.uid("ConfigMap/last")
	w.remove("last.yaml")
	d.awaitLog(`"action":"pending"`)
	// The copy takes longer than the delay, and brings only new files meanwhile.
	for i := range 6 {
		w.write(fmt.Sprintf("new%d.yaml", i), configMap(fmt.Sprint("new", i)))
		awaitRenewals(w, 1)
	}
	w.wantField("ConfigMap/last", ".metadata.uid", uid)
	w.awaitGone("ConfigMap/last")
}

func TestABaseThatArrivesBeforeItsKustomizationIsNotApplied(t *testing.T) {
	w := newWorld(t)
	const kustomization = "resources: [web.yaml]\nreplicas: [{name: web, count: 0}]"
	w.write("keep.yaml", anchor)
	w.write("app/web.yaml", deployment("web", "replicas: 3,", ""))
	w.write("app/kustomization.yaml", kustomization)
	d := w.run("--prune-delay", "1h")
	w.awaitPresent("Deployment/web")
	w.remove("app/kustomization.yaml")
	d.awaitLog(`"action":"waiting"`)
	d.after(func() { w.write("app/kustomization.yaml", kustomization) }, passFinished)
	w.wantField("Deployment/web", ".metadata.generation", "1")
}

func TestAFolderOrARenamedFileThatYieldsNothingKeepsItsObjects(t *testing.T) {
	w := newWorld(t)
	w.write("app/keep.yaml", anchor)
	w.write("app/vendor/a.yaml", configMap("vendored"))
	w.write("app/old.yaml", configMap("renamed"))
	w.sync(0)
	w.remove("app/vendor/a.yaml", "app/old.yaml")
	w.write("app/new.yaml")
	w.sync(3).has("ConfigMap $NS/vendored came from app/vendor", "may have been renamed to app/new.yaml")
	w.remove("app/vendor", "app/new.yaml")
	w.sync(0).has("2 deleted")
}

func TestNothingIsPrunedInTheMiddleOfARebase(t *testing.T) {
	w := newWorld(t)
	w.write(".git/HEAD", "ref: refs/heads/main\n")
	w.write("a.yaml", anchor, configMap("later"))
	w.sync(0)
	w.write(".git/rebase-merge/onto", "0000")
	w.write("a.yaml", anchor)
	w.sync(3).has("held: ConfigMap $NS/later", "rebase")
	w.runBriskly()
	w.awaitStatus("Writer:   daemon", "rebase")
	w.present("ConfigMap/later")
	w.remove(".git/rebase-merge")
	w.awaitGone("ConfigMap/later")
}

func TestARefilledSourceGetsTheWholeDelayThoughTheRecordCouldNotBeWritten(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor)
	w.write("b.yaml", configMap("b"))
	proxy := w.proxied()
	d := w.run("--prune-delay", "4s")
	w.awaitPresent("ConfigMap/b")
	w.remove("a.yaml", "b.yaml")
	d.awaitLog("the source is empty")
	awaitRenewals(w, 4)
	var refused atomic.Bool
	proxy.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		writesRecord := r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/configmaps/channeld-")
		if writesRecord && refused.CompareAndSwap(false, true) {
			refuse(rw, http.StatusInternalServerError, "not now")
			return
		}
		next.ServeHTTP(rw, r)
	})
	d.after(func() { w.write("a.yaml", anchor) }, `"action":"pending"`)
	equal(t, "whether a write was refused", refused.Load(), true)
	w.present("ConfigMap/b")
	w.awaitGone("ConfigMap/b")
}

func TestNothingIsPrunedWhileACacheMayServeAStaleFile(t *testing.T) {
	w := newWorld(t)
	var cached atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if cached.Load() && r.URL.Path == "/b.yaml" {
			rw.Header().Set("Age", "120")
			rw.Header().Set("Cache-Control", "max-age=300")
		}
		text, _ := os.ReadFile(filepath.Join(w.dir, path.Base(r.URL.Path))) // an empty answer fails the test
		_, _ = rw.Write(text)
	}))
	t.Cleanup(server.Close)
	w.write("channel.yaml", channelFile(
		"name: a, manifest: a.yaml, prune: {auto: true}",
		"name: b, manifest: b.yaml, prune: {auto: true}",
	))
	w.write("a.yaml", anchor, configMap("moved"))
	w.write("b.yaml", configMap("b"))
	cached.Store(true)
	w.runOn(server.URL+"/channel.yaml", "--interval", "100ms", "--prune-delay", "0s")
	w.awaitPresent("ConfigMap/moved")
	uid := w.uid("ConfigMap/moved")
	w.write("a.yaml", anchor)
	w.awaitStatus("pending: ConfigMap $NS/moved", "cache")
	w.write("b.yaml", configMap("b"), configMap("moved"))
	w.awaitField("ConfigMap/moved", `.metadata.labels.channeld\.io/addon`, "b")
	w.wantField("ConfigMap/moved", ".metadata.uid", uid)
}

func TestSourcesThatDifferOnlyInTheQueryAreNotTakenForOne(t *testing.T) {
	w := newWorld(t)
	w.write("addons.yaml", anchor)
	base, _ := serveSource(w)
	w.channeld(0, "sync", base+"/addons.yaml?ref=prod")
	w.channeld(1, "sync", base+"/addons.yaml?ref="+marked).has("another query", "--channel addons.yaml")
	w.channeld(0, "sync", base+"/addons.yaml?ref="+marked, "--channel", "addons.yaml")
	output{w: w, text: w.field("ConfigMap/$NS-state/channeld-addons.yaml", "")}.has("addons.yaml").keepsSecrets()
}
