package e2e

import (
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"channeld.io/channeld/internal/testing/testcluster"
)

func TestAnObjectThatMovesKeepsItsUID(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a"), configMap("moving"))
	w.write("z.yaml", configMap("z"))
	w.sync(0)
	uid := w.uid("ConfigMap/moving")
	for _, step := range []struct {
		addon string
		tree  files
	}{
		{"z", files{"a.yaml": configMap("a"), "z.yaml": configMap("z") + "---\n" + configMap("moving")}},
		{"a", files{"a.yaml": configMap("a") + "---\n" + configMap("moving"), "z.yaml": configMap("z")}},
		{"renamed", files{"renamed/x.yaml": configMap("a") + "---\n" + configMap("moving"), "z.yaml": configMap("z")}},
	} {
		w.remove("a.yaml")
		for file, text := range step.tree {
			w.write(file, text)
		}
		w.sync(0).lacks("deleted")
		equal(t, "the UID", w.uid("ConfigMap/moving"), uid)
		w.wantField("ConfigMap/moving", `.metadata.labels.channeld\.io/addon`, step.addon)
	}
	equal(t, "the number of addons", len(w.status().Addons), 2)
}

func TestACopyWithAllOurMarksStays(t *testing.T) {
	w := newWorld(t)
	w.write("channel.yaml", channelFile(`name: a, manifest: a.yaml,
  prune: {auto: true, kinds: [{kind: Endpoints}, {kind: ConfigMap, labelSelector: app=$NS}]}`))
	web := service("web, labels: {app: $NS}", "selector: {app: web}, ports: [{port: 80}]")
	w.write("a.yaml", anchor, web, configMap("original, labels: {app: $NS}"))
	w.sync(0)
	copyObject(w, "ConfigMap/original", "copy")
	w.awaitField("Endpoints/web", `.metadata.labels.channeld\.io/addon`, "a")
	endpoints := w.uid("Endpoints/web")
	w.write("a.yaml", anchor, web)
	w.sync(0).lacks("copy", "Endpoints")
	w.deleted("ConfigMap/original")
	w.present("ConfigMap/copy")
	equal(t, "the UID of the Endpoints", w.uid("Endpoints/web"), endpoints)
}

func TestAnObjectIsNamedAsTheClusterNamesIt(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", object("rbac.authorization.k8s.io/v1", "ClusterRole", "$NS, namespace: nowhere"), configMap("a"))
	w.write("b.yaml", object("rbac.authorization.k8s.io/v1", "ClusterRole", "$NS"), configMap("a, namespace: $NS"))
	w.sync(0).has("2 created")
	w.writesNothing(func() { w.sync(0) })
	w.present("ClusterRole/$NS", "ConfigMap/a")
}

func TestTheOldObjectStaysUntilItsReplacementExists(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, service("old", "ports: [{port: 80}]"))
	w.sync(0)
	rejected := service("new", "ports: [{port: 99999}]")
	w.write("a.yaml", anchor, rejected)
	w.sync(1).has("held: Service $NS/old stays until addon a is wholly applied")
	w.write("a.yaml", anchor)
	w.write("b.yaml", rejected)
	w.sync(1).has("held: Service $NS/old stays until Service $NS/new exists")

	w.apply("helm", service("taken, annotations: {meta.helm.sh/release-name: web}", "ports: [{port: 80}]"))
	w.write("b.yaml", service("taken", "ports: [{port: 80}]"))
	w.sync(1).has("held: Service $NS/old")

	w.write("slow.yaml", slowWidgets, widget("slow"))
	w.write("b.yaml", service("new, annotations: {channeld.io/depends-on: slow}", "ports: [{port: 80}]"))
	w.runBriskly()
	w.awaitStatus("waits for addon slow: Widget", "held: Service $NS/old")
	w.present("Service/old")
	makeReady(w, "slow")
	w.awaitGone("Service/old")
	w.present("Service/new")
}

func TestTheLastOfAKindANamespaceOrAnAddonIsPruned(t *testing.T) {
	w := newWorld(t)
	w.apply("test", namespace("$NS-other"))
	w.write("a.yaml", anchor, secret("last"), configMap("far, namespace: $NS-other"))
	w.write("whole.yaml", account("whole"), binding("whole", "view"))
	w.sync(0)
	w.write("a.yaml", anchor)
	w.remove("whole.yaml")
	w.sync(0).has("4 deleted")
	w.deleted("Secret/last", "ConfigMap/$NS-other/far", "ServiceAccount/whole", "RoleBinding/whole")
	eventsOf(w).has("Pruned: addon whole: RoleBinding $NS/whole; ServiceAccount $NS/whole", "Pruned: addon a: ")
	beforeHistory, _, _ := strings.Cut(w.field(recordRef, ".data.state"), `"history"`)
	output{w: w, text: beforeHistory}.lacks("Secret", "whole", "-other")
}

func TestAKindOrVersionThatIsNotServedStopsNoPrune(t *testing.T) {
	w := newWorld(t)
	w.apply("test", widgets)
	w.write("channel.yaml", channelFile(`name: a, manifest: a.yaml,
  prune: {auto: true, kinds: [{group: nowhere.test, kind: Ghost, labelSelector: a=b}]}`))
	w.write("a.yaml", anchor, configMap("leaving"), widget("leaving"))
	w.eventually("the kind is served", func() bool { return w.try("sync", w.dir).code == 0 })
	unserved := strings.Replace(widgetVersion("v1", false), "served: true", "served: false", 1)
	w.apply("test", definition(unserved, widgetVersion("v2", true)))
	w.eventually("v1 is gone", func() bool {
		w.admin.Forget()
		return w.field(widgetRef("leaving"), ".apiVersion") == w.expand("$NS.test/v2")
	})
	w.write("a.yaml", anchor)
	w.sync(0).has("2 deleted")
	w.writesNothing(func() { w.sync(0) })
}

func TestWhatAFailedPassCreatedIsPruned(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor)
	w.write("a.yaml", secret("first"), service("second", "ports: [{port: 99999}]"))
	w.sync(1)
	w.present("Secret/first")
	w.remove("a.yaml")
	w.sync(0)
	w.deleted("Secret/first")
}

func TestARefusedDeleteIsRetriedAndStopsNoOther(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, configMap("stubborn"), configMap("easy"))
	w.sync(0)
	var refusing atomic.Bool
	refusing.Store(true)
	w.proxied().Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, "/stubborn") && refusing.Load() {
			refuse(rw, http.StatusForbidden, "not today")
		} else {
			next.ServeHTTP(rw, r)
		}
	})
	w.write("a.yaml", anchor)
	w.runBriskly()
	w.awaitStatus("failed: ConfigMap $NS/stubborn cannot be deleted: not today")
	w.deleted("ConfigMap/easy")
	refusing.Store(false)
	w.awaitGone("ConfigMap/stubborn")
}

// beforeDelete runs an action once for each named object, after channeld has judged the object and before its
// delete arrives.
func beforeDelete(actions map[string]func()) testcluster.Interceptor {
	once := map[string]func(){}
	for name, action := range actions {
		once[name] = sync.OnceFunc(action)
	}
	return func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if action := once[path.Base(r.URL.Path)]; r.Method == http.MethodDelete && action != nil {
			action()
		}
		next.ServeHTTP(rw, r)
	}
}

func TestAnObjectThatChangesBeforeItsDeleteIsJudgedAgain(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml",
		anchor,
		configMap("anew"),
		configMap("touched"),
		namespace("$NS-home"),
		configMap("kept, namespace: $NS-home"),
	)
	w.sync(0)
	w.proxied().Intercept(beforeDelete(map[string]func(){
		"anew":    func() { w.delete("ConfigMap/anew"); w.apply("somebody", configMap("anew")) },
		"kept":    func() { w.annotate("ConfigMap/$NS-home/kept", "channeld.io/prune", "keep") },
		"touched": func() { w.annotate("ConfigMap/touched", "note", "harmless") },
	}))
	w.write("a.yaml", anchor)
	w.sync(3).has("anew was made anew", "held: Namespace $NS-home still holds ConfigMap $NS-home/kept")
	w.present("ConfigMap/anew", "ConfigMap/$NS-home/kept", "Namespace/$NS-home")
	w.deleted("ConfigMap/touched")
}

func TestTwoChannelsLeaveEachOtherAlone(t *testing.T) {
	w := newWorld(t)
	one, two := []string{"sync", w.dir + "/one", "--channel", "$NS-one"}, []string{
		"sync",
		w.dir + "/two",
		"--channel",
		"$NS-two",
	}
	w.write("one/dns.yaml", configMap("one"), configMap("both", "data: {from: one}"))
	w.write("two/dns.yaml", configMap("two"), configMap("both", "data: {from: two}"))
	w.channeld(0, one...)
	w.channeld(1, two...).has(`belongs to channel "$NS-one"`, "--adopt")
	w.write("two/dns.yaml", configMap("two"))
	w.channeld(0, two...).lacks("deleted")
	w.channeld(0, one...).has("2 unchanged")
	w.wantField("ConfigMap/both", ".data.from", "one")
	w.channeld(2, "status").has("$NS-one, $NS-two")
}

func TestAnObjectThatChangesItsAPIGroupKeepsItsUID(t *testing.T) {
	w := newWorld(t)
	const rest = "reportingInstance: a\naction: Test\nreason: Test\ntype: Normal\neventTime: '2030-01-01T00:00:00.000000Z'"
	w.write("a.yaml",
		anchor,
		object("v1", "Event", "twice", rest, "reportingComponent: test.io/a", "involvedObject: {namespace: $NS}"),
	)
	w.sync(0)
	uid := w.uid("Event/twice")
	w.write("a.yaml",
		anchor,
		object("events.k8s.io/v1", "Event", "twice", rest, "reportingController: test.io/a", "regarding: {namespace: $NS}"),
	)
	w.sync(0).lacks("deleted", "kept")
	w.writesNothing(func() { w.sync(0) })
	equal(t, "the UID", w.uid("Event/twice"), uid)
}

func TestAWideSelectorSparesWhatOthersManage(t *testing.T) {
	w := newWorld(t)
	w.apply("test", configMap("owner"))
	controller := "{apiVersion: v1, kind: ConfigMap, name: owner, controller: true, uid: " + w.uid("ConfigMap/owner") + "}"
	w.apply("test",
		configMap("leftover, labels: {tier: x}"),
		configMap("unmatched"),
		configMap("helm, labels: {tier: x}, annotations: {meta.helm.sh/release-name: web}"),
		configMap("flux, labels: {tier: x, kustomize.toolkit.fluxcd.io/name: web}"),
		configMap("argo, labels: {tier: x}, annotations: {argocd.argoproj.io/tracking-id: 'web:/ConfigMap:a/b'}"),
		configMap("child, labels: {tier: x}, ownerReferences: ["+controller+"]"))
	w.apply("argocd-controller", configMap("argo-by-label, labels: {tier: x, app.kubernetes.io/instance: web}"))
	w.write("channel.yaml", channelFile(`name: a, manifest: a.yaml,
  prune: {kinds: [{kind: ConfigMap, namespaces: [$NS], labelSelector: tier}]}`))
	w.write("a.yaml", anchor)
	w.sync(0).has("1 deleted")
	w.deleted("ConfigMap/leftover")
	w.present(
		"ConfigMap/unmatched",
		"ConfigMap/helm",
		"ConfigMap/flux",
		"ConfigMap/argo",
		"ConfigMap/argo-by-label",
		"ConfigMap/child",
	)
}

func TestALostRecordIsRebuilt(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, account("early"), secret("late"))
	w.sync(0)
	w.delete(recordRef)
	w.write("a.yaml", anchor, secret("late"))
	w.sync(3).has(
		"held: ServiceAccount $NS/early has the channel's marks, but the record does not know it",
		"is rebuilt from the objects' marks",
	)
	w.write("a.yaml", anchor)
	w.sync(3).has("deleted: Secret $NS/late")
	w.present("ServiceAccount/early")
	w.channeld(0, "prune", "approve", w.status().Hold)
	w.sync(0)
	w.deleted("ServiceAccount/early")
}

func TestWithoutASpecNothingIsPrunedAndLeftoversAreNamed(t *testing.T) {
	w := newWorld(t)
	w.write("channel.yaml", channelFile(
		"name: a, manifest: a.yaml",
		"name: b, manifest: b.yaml, prune: {kinds: [{kind: Secret, fieldSelector: type=Opaque}]}",
	))
	w.write("a.yaml", anchor, configMap("left"))
	w.write("b.yaml", secret("opaque"), secret("typed", "type: test.io/other"), account("left"))
	w.apply("somebody", secret("foreign"))
	w.sync(0)
	w.write("a.yaml", anchor)
	w.write("channel.yaml", channelFile("name: a, manifest: a.yaml"))
	w.sync(0).has("kept: ConfigMap $NS/left is no longer declared, and no prune entry covers it")
	w.deleted("Secret/opaque")
	w.present("ConfigMap/left", "ServiceAccount/left", "Secret/typed", "Secret/foreign")
}

func TestASelectorThatTheServerRefusesPrunesNothingOfItsAddon(t *testing.T) {
	w := newWorld(t)
	w.write("channel.yaml", channelFile(`name: a, manifest: a.yaml,
  prune: {auto: true, kinds: [{kind: Secret, fieldSelector: colour=red}]}`))
	w.write("a.yaml", anchor, configMap("left"))
	w.sync(1).has("colour")
	w.write("a.yaml", anchor)
	w.sync(1).has("held: ConfigMap $NS/left")
}
