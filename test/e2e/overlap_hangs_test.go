package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"channeld.io/channeld/internal/testing/testcluster"
)

// These tests show what does and does not wait for a request that hangs.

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

func TestALookupThatHangsDelaysNoOtherAddon(t *testing.T) {
	w := newWorld(t)
	_, ended := hang(w.proxied(), func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/slow") })
	w.write("a.yaml", account("slow"))
	w.write("b.yaml", account("quick"))
	w.run()
	w.awaitPresent("ServiceAccount/quick")
	equal(t, "the number of lookups that timed out", ended.Load(), 0)
}
