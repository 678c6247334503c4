package e2e

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const releasedCommit = "ebaaf9b"

// buildReleased returns the binary of the last release, from the repository's history.
func buildReleased(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	tree, err := exec.Command("git", "-C", "../..", "archive", releasedCommit).Output()
	if err != nil {
		t.Skipf("skipped: this checkout lacks the released commit %s: %v", releasedCommit, err)
	}
	unpack := exec.Command("tar", "-x", "-C", dir)
	unpack.Stdin = bytes.NewReader(tree)
	must(t, unpack.Run())
	released := filepath.Join(dir, "channeld")
	must(t, build(dir, released))
	return released
}

func TestUpgradingARunningDaemonRewritesNothingAndLosesNoHold(t *testing.T) {
	w := newWorld(t)
	released := buildReleased(t)
	many, manyRefs := configMaps("many", 20)
	w.write("app.yaml",
		anchor,
		repairable,
		secret("a", "stringData: {a: "+marked+"}"),
		deployment("web", "replicas: 0,", ""),
		widgets,
		widget("a"),
	)
	w.write("paused.yaml", configMap("paused", "data: {a: old}"))
	w.write("disabled.yaml", configMap("disabled"))
	w.write("data.yaml", claim("data"))
	w.write("many.yaml", many...)
	old := startProcess(w, newCommand(w, released, "run", w.dir, "--listen", "", "--prune-delay", "200ms"))
	old.awaitLog("Pass finished")
	runToEnd(w, newCommand(w, released, "suspend", "paused", "--reason", "by hand")).exits(0)
	runToEnd(w, newCommand(w, released, "prune", "disable", "disabled")).exits(0)
	w.awaitStatus("addon paused is suspended")
	w.write("paused.yaml", configMap("paused", "data: {a: new}"))
	w.remove("disabled.yaml", "data.yaml", "many.yaml")
	w.eventually("all deletes are held", func() bool { return strings.Count(w.try("status").text, "held: ") == 22 })
	before := w.status()

	var d *process
	_, writes := w.requests(func() {
		d = w.runBriskly()
		d.awaitLog(`"msg":"Serving"`)
		old.stop()
		d.awaitLog(passFinished)
		awaitRenewals(w, 2)
	})
	for _, write := range writes {
		if !strings.Contains(write, w.name+"-state") {
			t.Errorf("the upgrade wrote to an object: %s", write)
		}
	}
	after := w.status()
	equal(t, "the hold", after.Hold, before.Hold)
	equal(t, "the controls", fmt.Sprint(after.Controls), fmt.Sprint(before.Controls))
	equal(t, "the number of held deletes", strings.Count(w.channeld(0, "status").text, "held: "), 22)

	awaitRepair(w)
	w.channeld(0, "prune", "approve", before.Hold)
	w.awaitGone(manyRefs...)
	w.present("ConfigMap/disabled", "PersistentVolumeClaim/data")
	w.wantField("ConfigMap/paused", ".data.a", "old")
}
