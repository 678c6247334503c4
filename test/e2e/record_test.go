package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/testing/testcluster"
	"channeld.io/channeld/pkg/cluster"
)

func TestARecordThatIsDeletedOrDamagedUnderTheDaemonIsRebuilt(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, secret("leaving"))
	d := w.runBriskly()
	d.awaitLog(passFinished)
	d.after(func() { w.channeld(0, "prune", "configure", "--kinds", "Secret") }, passFinished)
	for _, harm := range []func(){
		func() { w.delete(recordRef) },
		func() { w.patch("kubectl-edit", recordRef, `{"data":{"state":"{nonsense"}}`) },
		func() {
			w.patch("kubectl-edit", recordRef, `{"data":{"state":"{\"addons\":{\"a\":null}}","serial":"x"}}`)
		},
		func() { w.patch("kubectl-edit", recordRef, `{"data":null}`) },
	} {
		harm()
		w.awaitStatus("Ready", "pruning is limited to Secret")
	}
	w.write("a.yaml", anchor)
	w.awaitGone("Secret/leaving")
}

func TestARecordOfANewerFormatIsRefusedAndNothingChanges(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor, configMap("a"))
	w.sync(0)
	w.patch("future", recordRef, `{"data":{"format":"2"}}`)
	w.write("a.yaml", anchor, configMap("b"))
	w.writesNothing(func() {
		for _, args := range [][]string{{"sync", w.dir}, {"status"}, {"suspend"}, {"uninstall", "--all"}} {
			w.channeld(1, args...).has("format 2", "upgrade channeld")
		}
		w.run().awaitLog("format 2")
	})
}

func TestAConfigMapThatOnlyHasTheRecordsNameIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.apply("somebody", configMap("channeld-$NS, namespace: $NS-state", "data: {a: theirs}"))
	w.write("a.yaml", anchor)
	w.writesNothing(func() { w.sync(1).has("it is not channeld's", "--channel") })
}

func TestARecordThatWouldNotFitIsRefusedBeforeAnyApply(t *testing.T) {
	w := newWorld(t)
	kinds := strings.Repeat("{kind: ConfigMap, labelSelector: a="+strings.Repeat("b", 60)+"},", 12)
	var entries []string
	for i := range 1000 {
		entries = append(entries, fmt.Sprintf("name: a%d, manifest: a.yaml, prune: {kinds: [%s]}", i, kinds))
	}
	w.write("channel.yaml", channelFile(entries...))
	w.write("a.yaml", anchor)
	w.writesNothing(func() { w.sync(1).has("would outgrow") })
}

func TestAThousandAddonsWithLongErrorsFitTheRecord(t *testing.T) {
	w := newWorld(t)
	for i := range 1000 {
		tooLong := strings.Repeat("x", 5000)
		w.write(fmt.Sprintf("addon%d.yaml", i), configMap("a, annotations: {channeld.io/prune: "+tooLong+"}"))
	}
	w.sync(1).has("1000 failed")
	status := w.status()
	equal(t, "the number of addons", len(status.Addons), 1000)
	equal(t, "the number of errors", len(status.Problems), 1000)
}

// The fixture holds a source, and the record and the objects that the first release made from that source. The
// fixture never changes: a new format adds a directory beside it.
func TestWhatFormat1StoredIsOpenedWhole(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	const fixture = "../../testdata/format1"
	must(t, os.CopyFS(w.dir, os.DirFS(fixture+"/source")))
	restoreObjects(w, fixture+"/stored.yaml")
	channeld := func(code int, args ...string) output {
		t.Helper()
		return w.channeld(code, append(args, "--state-namespace", "fixture", "-n", "fixture", "--channel", "fixture")...)
	}
	channeld(0, "status").has(
		"My Web",
		"Leaving",
		"pruning is disabled for addon gone",
		"addon paused is suspended (fixture)",
		"held: ConfigMap fixture/left",
	)
	// Nothing is taken for new or changed, and the Job that removed itself is not run again.
	channeld(3, "sync", w.dir).has("1 held, 1 suspended, 5 unchanged")
	channeld(0, "prune", "enable", "gone")
	channeld(0, "sync", w.dir).has("deleted: ConfigMap fixture/left")
	channeld(0, "uninstall", "--selector", "tier=web").has("4 deleted")
}

// restoreObjects creates saved objects, and then puts back their managedFields, which a create overwrites.
func restoreObjects(w *world, file string) {
	w.t.Helper()
	w.kubectl("", "create", "-f", file)
	text, err := os.ReadFile(file)
	must(w.t, err)
	var saved unstructured.UnstructuredList
	must(w.t, yaml.Unmarshal(text, &saved))
	for _, object := range saved.Items {
		patch := cluster.MetadataPatch{ManagedFields: object.GetManagedFields()}
		w.patch("restore", object.GetKind()+"/"+object.GetNamespace()+"/"+object.GetName(), string(patch.JSON()))
	}
}
