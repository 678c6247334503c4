package e2e

import (
	"net/http"
	"strings"
	"sync"
	"testing"
)

func TestUninstallRemovesAddonsByNameBySelectorAndAll(t *testing.T) {
	w := newWorld(t)
	w.write("channel.yaml", channelFile(
		"name: a, manifest: a.yaml",
		"name: b, manifest: b.yaml, selector: {tier: extra}",
		"name: c, manifest: c.yaml",
	))
	w.write("a.yaml", configMap("a"), deployment("a", "", ""))
	w.write("b.yaml", configMap("b"))
	w.write("c.yaml", configMap("c"), claim("c"))
	w.sync(0)
	w.remove(".")

	w.channeld(2, "uninstall")
	w.channeld(2, "uninstall", "a", "--all")
	w.channeld(2, "uninstall", "--selector", " ").has("would match everything")
	w.channeld(1, "uninstall", "aa").has("did you mean a?")
	w.writesNothing(func() { w.channeld(3, "uninstall", "--all", "--dry-run").has("4 deleted, 1 held") })
	w.channeld(0, "uninstall", "a").has("2 deleted")
	w.channeld(0, "uninstall", "--selector", "tier=extra").has("deleted: ConfigMap $NS/b", "1 deleted")
	w.channeld(3, "uninstall", "--all").has("held: PersistentVolumeClaim")
	w.channeld(0, "status").has("held: PersistentVolumeClaim")

	w.annotate("PersistentVolumeClaim/c", "channeld.io/prune", "allow")
	w.channeld(0, "uninstall", "--all", "--wait")
	w.awaitGone("PersistentVolumeClaim/c", "ConfigMap/a", recordRef, leaseRef)
	w.channeld(0, "uninstall", "--all").has("nothing to do")
}

func TestUninstallRefusesWhatARunningDaemonDeclares(t *testing.T) {
	w := newWorld(t)
	w.write("channel.yaml", channelFile("name: a, manifest: a.yaml", "name: b, manifest: b.yaml"))
	w.write("a.yaml", anchor)
	w.write("b.yaml", configMap("b"))
	w.run().awaitLog(passFinished)
	w.channeld(1, "uninstall", "b").has("still declares addon b", "remove the addon from the source")
	w.channeld(1, "uninstall", "--all").has("stop it first")
	w.write("channel.yaml", channelFile("name: a, manifest: a.yaml"))
	w.awaitStatus("Leaving")
	w.channeld(0, "uninstall", "b")
	w.deleted("ConfigMap/b")
	w.eventually("the addon leaves the record", func() bool { return len(w.status().Addons) == 1 })
}

func TestUninstallNamesWhatHangsAndCanStripAFinalizer(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", widgets, widget("a"+finalizer), account("operator"))
	w.write("b.yaml", configMap("other"+finalizer))
	w.sync(0)
	w.channeld(1, "uninstall", "a", "--wait", "--timeout", "1s").
		has(
			"timed out",
			"Widget $NS/a is being deleted and waits for finalizer test.io/cleanup",
			"held: ServiceAccount $NS/operator",
		)
	w.channeld(0, "uninstall", "a", "--wait", "--remove-finalizer", "test.io/cleanup")
	equal(t, "whether the definition is gone", w.get(widgetsRef) == nil, true)
	w.wantField("ConfigMap/other", ".metadata.finalizers[0]", "test.io/cleanup")
}

func TestUninstallCanKeepTheObjects(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a, labels: {own: label}", "data: {a: b}"))
	w.sync(0)
	uid := w.uid("ConfigMap/a")
	w.channeld(0, "uninstall", "--all", "--keep-objects").has("released: ConfigMap $NS/a")
	w.wantField("ConfigMap/a", ".metadata.labels", `{"own":"label"}`)
	w.wantField("ConfigMap/a", ".metadata.annotations", "")
	w.wantField("ConfigMap/a", ".data.a", "b")
	w.deleted(recordRef)
	w.sync(0).has("adopted")
	equal(t, "the UID", w.uid("ConfigMap/a"), uid)
}

func TestUninstallFindsTheObjectsOfALostRecord(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", secret("a"))
	w.sync(0)
	w.delete(recordRef)
	w.channeld(0, "uninstall", "--all", "--channel", "$NS")
	w.deleted("Secret/a")
}

func TestFinalizersRemoveStripsExactlyOne(t *testing.T) {
	w := newWorld(t)
	const port = "ports: [{port: 80}]"
	w.apply("test",
		service("both, labels: {app: $NS}, finalizers: [test.io/gone, test.io/alive]", port),
		service("far, namespace: $NS-state, labels: {app: $NS}, finalizers: [test.io/gone]", port),
		service("without, labels: {app: $NS}", port),
		service("unmatched, finalizers: [test.io/gone]", port),
		configMap("kind, labels: {app: $NS}, finalizers: [test.io/gone]"))
	remove := []string{"finalizers", "remove", "test.io/gone", "--selector", "app=$NS"}
	w.channeld(2, "finalizers", "remove", "test.io/gone", "--selector", "").has("would match everything")
	w.writesNothing(func() { w.channeld(0, append(remove, "--dry-run")...).has("2 objects would be stripped") })

	untouched := w.field("Service/without", ".metadata.resourceVersion")
	race := sync.OnceFunc(func() {
		w.patch("controller", "Service/both", `[{"op":"add","path":"/metadata/finalizers/0","value":"test.io/new"}]`)
	})
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/both") {
			race()
		}
		next.ServeHTTP(rw, r)
	})
	w.channeld(0, remove...).has("2 objects stripped")
	w.wantField("Service/both", ".metadata.finalizers", `["test.io/new","test.io/alive"]`)
	w.wantField("Service/$NS-state/far", ".metadata.finalizers", "")
	w.wantField("Service/without", ".metadata.resourceVersion", untouched)
	w.wantField("Service/unmatched", ".metadata.finalizers[0]", "test.io/gone")
	w.channeld(0, append(remove, "--kinds", "configmaps")...).has("stripped: ConfigMap $NS/kind")
}

func TestUninstallStopsWhenTheAddonComesBack(t *testing.T) {
	w := newWorld(t)
	both := channelFile("name: a, manifest: a.yaml", "name: b, manifest: b.yaml")
	w.write("channel.yaml", both)
	w.write("a.yaml", widgets)
	w.write("b.yaml", widget("b"+finalizer), account("operator"))
	w.run().awaitLog(passFinished)
	w.write("channel.yaml", channelFile("name: a, manifest: a.yaml"))
	w.awaitStatus("Leaving")
	uninstall := startProcess(w, newCommand(w, binary, "uninstall", "b"))
	w.eventually("the resource is terminating", func() bool { return !isAlive(w, widgetRef("b")) })
	w.write("channel.yaml", both)
	uninstall.wait().exits(1).has("still declares addon b")
	w.present("ServiceAccount/operator")
}
