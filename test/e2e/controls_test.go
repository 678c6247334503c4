package e2e

import "testing"

func TestASuspendedAddonKeepsItsObjectsUntilItIsResumed(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor)
	w.write("My DNS.yaml", configMap("dns", "data: {a: declared}"))
	d := w.runBriskly()
	d.awaitLog(passFinished)
	w.channeld(1, "suspend", "My DNZ").has("did you mean My DNS?")
	w.channeld(0, "suspend", "My DNS", "--reason", "by hand").has("addon My DNS is suspended (by hand)")
	d.awaitLog("1 suspended")
	w.patch("kubectl-edit", "ConfigMap/dns", `{"data":{"a":"edited"}}`)
	d.resync()
	w.remove("My DNS.yaml")
	d.stop()
	w.write("renamed.yaml", configMap("dns", "data: {a: declared}"))
	w.sync(0).has("stays in addon My DNS")
	w.remove("renamed.yaml")
	w.sync(0)
	w.wantField("ConfigMap/dns", ".data.a", "edited")
	w.runBriskly().awaitLog(passFinished)
	w.channeld(0, "resume", "My DNS")
	w.awaitGone("ConfigMap/dns")
}

func TestASuspensionEndsByItself(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor)
	w.sync(0)
	w.channeld(0, "suspend")
	w.write("b.yaml", configMap("b"))
	w.sync(0).has("2 suspended")
	w.deleted("ConfigMap/b")
	w.run().awaitLog(passFinished)
	w.channeld(0, "suspend", "--for", "2s").has("suspended until")
	w.awaitPresent("ConfigMap/b")
}

func TestASuspendedObjectIsNeitherAppliedNorPruned(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, configMap("a"))
	w.sync(0)
	w.annotate("ConfigMap/a", "channeld.io/suspend", "true")
	w.write("a.yaml", anchor, configMap("a", "data: {a: b}"))
	w.sync(0).has("suspended: ConfigMap $NS/a")
	w.wantField("ConfigMap/a", ".data", "")
	w.write("a.yaml", anchor)
	w.sync(0).has("kept: ConfigMap $NS/a")
}

func TestPruningCanBeDisabledAndLimited(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, secret("a"), deployment("a", "", ""))
	w.write("b.yaml", configMap("b"), account("b"))
	w.sync(0)
	w.write("a.yaml", anchor)
	w.write("b.yaml", configMap("b"))

	_, writes := w.requests(func() { w.channeld(0, "prune", "disable") })
	equal(t, "the number of writes", len(writes), 1)
	w.sync(3).has("3 held", "run channeld prune enable")
	w.channeld(0, "prune", "disable", "b")
	w.channeld(0, "prune", "enable").has("pruning is disabled for addon b")
	w.channeld(2, "prune", "configure", "--kinds", "Deploymnet").has("did you mean Deployment?")
	w.channeld(0, "prune", "configure", "--kinds", "deployments,sa").has("Deployment.apps,ServiceAccount")
	w.sync(3).has("deleted: Deployment", "kept: Secret", "held: ServiceAccount")
	w.channeld(0, "prune", "configure", "--kinds", "")
	w.channeld(0, "prune", "enable", "b")
	w.wantField(recordRef, ".metadata.annotations", "")
	w.sync(0).has("2 deleted")
}

func TestAControlThatMakesNoSensePausesPruning(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, configMap("a"))
	w.sync(0)
	w.write("a.yaml", anchor)
	nonsense := map[string]string{
		"channeld.io/pruning":     "off",
		"channeld.io/prunning":    "disabled",
		"channeld.io/prune-kinds": "ConfigMop",
	}
	for key, value := range nonsense {
		w.annotate(recordRef, key, value)
		w.sync(3).has("a control makes no sense")
		w.channeld(0, "status").has("pruning is paused", key)
		w.patch("kubectl", recordRef, `{"metadata":{"annotations":null}}`)
	}
	w.sync(0).has("1 deleted")
}

func TestResyncStartsAFullPass(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor)
	d := w.run()
	d.awaitLog(passFinished)
	for want := 1; want <= 2; want++ {
		d.after(func() { w.channeld(0, "resync") }, fullPass)
		equal(t, "the number of full passes", d.count(fullPass), want)
	}
}
