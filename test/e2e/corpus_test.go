package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"channeld.io/channeld/internal/testing/corpus"
	"channeld.io/channeld/internal/testing/testcluster"
	"channeld.io/channeld/internal/testing/testremote"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

func load(t *testing.T, source string) *channel.Channel {
	t.Helper()
	absolute, err := filepath.Abs(source)
	must(t, err)
	c, err := channel.Load(t.Context(), os.DirFS("/"), absolute[1:], channel.Options{})
	must(t, err)
	must(t, c.Err())
	return c
}

func refOf(id manifest.ID) string {
	return id.GroupKind().String() + "/" + id.Namespace + "/" + id.Name
}

func TestCorpusEachAddonInstallsOnAFreshClusterAndThenRests(t *testing.T) {
	if !*soak {
		t.Skip("only with -soak: the short form installs them together")
	}
	t.Parallel()
	for _, source := range slices.Concat(corpus.Glob(t, "kops/*"), corpus.Glob(t, "plain/*")) {
		t.Run(filepath.Base(source), func(t *testing.T) {
			w := newWorldAlone(t, testcluster.Options{})
			t.Log(w.channeld(0, "sync", source).lastLine())
			w.writesNothing(func() { w.channeld(0, "sync", source) })
		})
	}
}

func (o output) lastLine() string {
	lines := strings.Split(strings.TrimSpace(o.stdout), "\n")
	return lines[len(lines)-1]
}

func TestCorpusUpgradesPruneExactlyWhatLeft(t *testing.T) {
	upgrades := corpus.Glob(t, "upgrades/*")
	w := newWorldAlone(t, testcluster.Options{})
	for _, dir := range upgrades {
		var want []string
		stays := load(t, dir+"/new").Declarations(nil, "")
		for _, old := range load(t, dir+"/old").Declarations(nil, "") {
			if !slices.ContainsFunc(stays, func(d channel.Declaration) bool { return d.ID == old.ID }) {
				want = append(want, "deleted: "+old.String())
			}
		}
		w.channeld(0, "sync", dir+"/old", "--channel", filepath.Base(dir))
		w.channeld(0, "sync", dir+"/new", "--channel", filepath.Base(dir)).has(want...).
			has(fmt.Sprintf(" %d deleted", len(want)))
	}
}

func TestCorpusKOpsChannelsAreTakenOverInPlace(t *testing.T) {
	t.Parallel()
	for i, dir := range corpus.Glob(t, "kops/*") {
		for j, from := range []string{"a directory", "a URL", "a bucket"} {
			t.Run(filepath.Base(dir)+" from "+from, func(t *testing.T) {
				if i != j && !*soak && (from != "a bucket" || filepath.Base(dir) != "many-addons") {
					t.Skip("only with -soak")
				}
				w := newWorldAlone(t, testcluster.Options{})
				addNodes(w)
				c := load(t, dir)
				fingerprints := installAsKOps(w, c)
				before, source := fingerprints(), dir
				if from == "a URL" {
					w.dir = dir
					source, _ = serveSource(w)
					source += "/bootstrap-channel.yaml"
				}
				if from == "a bucket" {
					bucket := testremote.NewBucket(t)
					bucket.Upload(dir, "cluster/addons/")
					source, w.env = "s3://state/cluster/addons/bootstrap-channel.yaml", bucket.Env()
				}
				t.Log(w.channeld(0, "sync", source).lacks("deleted").lastLine())
				if diff := cmp.Diff(before, fingerprints()); diff != "" {
					t.Error(diff)
				}
				equal(t, "the marked nodes", markedNodes(w), "")
				w.writesNothing(func() { w.channeld(0, "sync", source) })
				uninstallLeavesOnlyWhatItNames(w, c)
			})
		}
	}
}

func uninstallLeavesOnlyWhatItNames(w *world, c *channel.Channel) {
	result := w.try("uninstall", "--all").lacks("failed")
	w.t.Log(result.lastLine())
	for _, d := range c.Declarations(nil, "") {
		if isAlive(w, refOf(d.ID)) && !strings.Contains(result.text, "kept: "+d.String()) {
			result.has("held: " + d.String())
		}
	}
}

// installAsKOps returns a function that describes what taking over must not change.
func installAsKOps(w *world, c *channel.Channel) func() []string {
	declarations := c.Declarations(nil, "")
	slices.SortStableFunc(declarations, func(a, b channel.Declaration) int { return int(a.Stage() - b.Stage()) })
	for _, d := range declarations {
		w.apply("kops", string(d.JSON()))
	}
	for _, addon := range c.Addons {
		recordAsKOps(w, addon.Name, addon.KOps.ID, addon.KOps.ManifestHash)
	}
	return func() []string {
		all := []string{w.field("Namespace/kube-system", ".metadata.annotations")}
		for _, d := range declarations {
			all = append(all, d.String()+w.uid(refOf(d.ID))+w.field(refOf(d.ID), ".spec.template"))
		}
		return all
	}
}

func TestCorpusDaemonIsIdleAndUndoesEditsOfEveryKind(t *testing.T) {
	root := filepath.Dir(corpus.Glob(t, "plain")[0])
	w := newWorldAlone(t, testcluster.Options{Controllers: true})
	must(t, corpus.Plain(root, w.dir))
	t.Log(w.sync(0).lastLine())
	w.writesNothing(func() { w.sync(0) })
	run := newCommand(w, binary, "run", w.dir, "--listen", "127.0.0.1:0", "--log-format", "json", "--interval", "1s")
	d := startProcess(w, run)
	d.awaitLog(passFinished)

	idleFor := func(renewals int) bool {
		reads, writes := w.requests(func() { awaitRenewals(w, renewals) })
		// With no kubelet no workload becomes ready, so the daemon reads each workload's Pods from time to time.
		diagnosis := regexp.MustCompile(`/pods\?|/(deployments|daemonsets|statefulsets|jobs)/`)
		reads = slices.DeleteFunc(reads, diagnosis.MatchString)
		return len(reads)+len(writes) == 0
	}
	// The record changes with the workloads' health until their controllers have finished.
	w.eventually("the controllers have settled", func() bool { return idleFor(8) })
	if began := time.Now(); *soak {
		equal(t, "whether the daemon was idle", idleFor(201), true)
		t.Logf("no request but watches and the Lease for %s", time.Since(began).Round(time.Second))
	}
	d.log().lacks(`"repaired"`, `"failed"`)

	seen := map[string]bool{"Job": true, "Namespace": true}
	for _, declared := range load(t, w.dir).Declarations(nil, "") {
		// Gateway API's admission policy refuses every later write to Gateway API's own CRDs.
		ref := refOf(declared.ID)
		if !seen[declared.Kind] && (declared.Defines == nil || declared.Addon.Name != "gateway-api") {
			seen[declared.Kind] = true
			w.annotate(ref, "channeld.io/file", "edited")
			w.awaitField(ref, `.metadata.annotations.channeld\.io/file`, declared.Position.File)
			uid := w.uid(ref)
			w.delete(ref)
			w.eventually(ref+" is back", func() bool { return isAlive(w, ref) && w.field(ref, ".metadata.uid") != uid })
		}
	}
	t.Logf("an edit and a delete of %d kinds were undone", len(seen)-2)
}
