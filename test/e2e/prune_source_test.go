package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

func TestAnEmptyOrMissingSourceDeletesNothing(t *testing.T) {
	w := newWorld(t)
	w.sync(1).has("holds no objects")
	w.write("a.yaml", configMap("a"))
	w.sync(0)

	w.remove("a.yaml")
	w.sync(3).has("held: ConfigMap $NS/a would go because the source is empty")
	w.channeld(0, "status").has("the source is empty", "prune approve")
	w.remove(".")
	w.sync(1).has("does not exist")
	w.channeld(0, "status").has("does not exist")
	w.present("ConfigMap/a")

	d := w.runBriskly()
	d.awaitLog("does not exist")
	w.write("a.yaml", configMap("a", "data: {back: again}"))
	w.awaitField("ConfigMap/a", ".data.back", "again")
	w.remove(".")
	w.awaitStatus("does not exist")
	must(t, os.Mkdir(w.dir, 0o750))
	w.awaitStatus("the source is empty")
	w.present("ConfigMap/a")
}

func TestAFileThatYieldsNothingKeepsItsObjects(t *testing.T) {
	w := newWorld(t)
	w.write("alone.yaml", configMap("alone"))
	w.write("many/one.yaml", configMap("one"))
	w.write("many/two.yaml", anchor)
	w.write("built/kustomization.yaml", "resources: [a.yaml, b.yaml]")
	w.write("built/a.yaml", configMap("built"))
	w.write("built/b.yaml", configMap("b"))
	w.sync(0)
	useless := []string{
		"",
		"# gone\n",
		"404: Not Found",
		"<!DOCTYPE html>\n<html><body>Sign in</body></html>",
		"<html>\n<style>a: b: c</style>",
	}
	for _, content := range useless {
		for file, name := range map[string]string{"alone.yaml": "alone", "many/one.yaml": "one", "built/a.yaml": "built"} {
			w.write(file, content)
			if result := w.try("sync", w.dir).has(file); result.code == 0 {
				t.Fatalf("%s as %q passes:\n%s", file, content, result.text)
			}
			w.present("ConfigMap/" + name)
			w.write(file, configMap(name))
		}
	}
	must(t, os.Rename(w.dir+"/alone.yaml", w.dir+"/alone.yam"))
	w.sync(3).has("notice: alone.yam: skipped")
	must(t, os.Rename(w.dir+"/alone.yam", w.dir+"/alone.yaml"))
	w.write(".channeldignore", "many/\n")
	w.sync(3).has("came from many, which is still there and yields nothing")
	w.write(".channeldignore", "")
	w.write("alone.yaml", "")
	w.sync(0, "--allow-mass-prune")
	w.deleted("ConfigMap/alone")
}

func TestABrokenFileNamesItsLineAndPrunesNothing(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a"), configMap("b"))
	w.write("other.yaml", anchor, configMap("leaving"))
	w.sync(0)
	for i, test := range []struct{ text, want string }{
		{configMap("a") + "data: [\n", "a.yaml:5: invalid YAML"},
		{"apiVersion: v1\nknd: ConfigMap\nmetadata: {name: a}", "a.yaml:1: kind is missing or misspelt"},
		{"apiversion: v1\nkind: ConfigMap\nmetadata: {name: a}", "a.yaml:1: apiVersion is missing or misspelt"},
		{configMap("a") + configMap("b"), `a.yaml:5: key "apiVersion" is repeated: is a --- missing`},
	} {
		w.write("a.yaml", test.text)
		w.write("other.yaml", configMap("anchor", fmt.Sprintf(`data: {round: "%d"}`, i)))
		w.sync(1).has(test.want, "held: ConfigMap $NS/leaving may have moved to addon a")
		w.present("ConfigMap/a", "ConfigMap/b", "ConfigMap/leaving")
		w.wantField("ConfigMap/anchor", ".data.round", fmt.Sprint(i))
	}
	w.write("a.yaml", configMap("a"), object("v1", "ConfigMapp", "b"))
	w.sync(1).has("a.yaml:7: ConfigMapp $NS/b", "did you mean ConfigMap?")
	w.present("ConfigMap/b")
}

func TestOneWholeRevisionIsReadWhileTheLinkIsSwapped(t *testing.T) {
	w := newWorld(t)
	git := newPublisher(w)
	revision := func(n int) files {
		tree := files{}
		for i := range 20 {
			tree[fmt.Sprintf("addon%d/a.yaml", i)] = configMap(fmt.Sprint("c", i), fmt.Sprintf(`data: {revision: r%d}`, n))
		}
		return tree
	}
	git.publish(revision(0))
	d := w.runOn(git.link, "--prune-delay", "0s")
	w.awaitPresent("ConfigMap/c19")
	outputs := make(chan output, 10)
	go func() {
		defer close(outputs)
		for range cap(outputs) {
			outputs <- w.try("validate", git.link, "-o", "yaml")
		}
	}()
	last := 0
	for ; len(outputs) < cap(outputs); last++ {
		git.publish(revision(last + 1))
	}
	whole := 0
	for result := range outputs {
		seen := regexp.MustCompile(`revision: r\d+`).FindAllString(result.text, -1)
		switch {
		case result.code != 0:
			result.has("keeps changing")
		case len(seen) != 20 || len(slices.Compact(seen)) != 1:
			t.Fatalf("a mix of revisions:\n%s", result.text)
		default:
			whole++
		}
	}
	if whole == 0 {
		t.Fatal("no read has succeeded")
	}
	awaitRevision(w, fmt.Sprintf("%040x", git.count))
	w.wantField("ConfigMap/c7", ".data.revision", fmt.Sprint("r", last))
	d.log().lacks(`"deleted"`, `"held"`, `"pending"`)
}

func TestHalfAFileDeletesNothing(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a"), configMap("b"))
	d := w.run()
	w.awaitPresent("ConfigMap/b")
	uid := w.uid("ConfigMap/b")
	file := filepath.Join(w.dir, "a.yaml")
	must(t, os.WriteFile(file, []byte(configMap("a")), 0o600))
	d.awaitLog(`"action":"pending"`)
	must(t, os.WriteFile(file, []byte(configMap("a")+"---\n"+configMap("b", "data: {whole: file}")), 0o600))
	w.awaitField("ConfigMap/b", ".data.whole", "file")
	equal(t, "the UID", w.uid("ConfigMap/b"), uid)

	// What really leaves goes after the delay.
	w.write("a.yaml", configMap("a"))
	w.awaitGone("ConfigMap/b")
}

func TestAMassDeleteIsHeldUntilItIsApproved(t *testing.T) {
	w := newWorld(t)
	documents, refs := configMaps("c", 20)
	w.write("a.yaml", documents...)
	w.sync(0)
	w.write("a.yaml", documents[:3]...)
	w.sync(3).has("one of 17 of the channel's 20 objects")
	stale := w.status().Hold

	// New objects do not lower the share that would be deleted.
	more, _ := configMaps("new", 30)
	w.write("more.yaml", more...)
	w.write("a.yaml", documents[:2]...)
	w.sync(3)
	result := w.sync(3).has("one of 18 of the channel's 20 objects")
	// A pass in which the addon is suspended does not lower the share either.
	w.channeld(0, "suspend", "a")
	w.sync(0)
	w.channeld(0, "resume", "a")
	w.sync(3)
	w.channeld(1, "prune", "approve", stale).has("nothing is released")
	w.annotate(recordRef, "channeld.io/approve", stale)
	w.sync(3)
	w.present(refs...)

	hold := w.status().Hold
	result.has("channeld prune approve " + hold)
	w.channeld(0, "prune", "approve", hold)
	w.sync(0).has("18 deleted")
	w.deleted(refs[2:]...)
	w.remove("more.yaml")
	w.sync(3).has("30 held")
	w.sync(0, "--prune-limit", "100%").has("30 deleted")
}

func TestObjectsThatVanishOneByOneCountTogether(t *testing.T) {
	w := newWorld(t)
	documents, refs := configMaps("c", 20)
	w.write("a.yaml", documents...)
	d := w.run()
	w.awaitPresent(refs...)
	for left := 19; left >= 2; left-- {
		d.after(func() { w.write("a.yaml", documents[:left]...) }, fmt.Sprintf(`"object":"ConfigMap $NS/c%d"`, left))
	}
	w.awaitStatus("one of 18 of the channel's 20")
	w.present(refs...)
	w.channeld(0, "prune", "approve", w.status().Hold)
	w.awaitGone(refs[2:]...)
	w.present(refs[:2]...)
}

func TestAWhollyNewSourceKeepsTheOldObjectsAlsoAtTheNextPass(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a"))
	w.sync(0)
	w.remove("a.yaml")
	w.write("wrong.yaml", configMap("wrong"))
	w.sync(3).has("declared none of the channel's live objects")
	w.sync(3)
	w.remove("wrong.yaml")
	w.sync(3)
	w.write("wrong.yaml", configMap("wrong"))
	w.sync(3)
	w.present("ConfigMap/a")
	w.write("a.yaml", configMap("a"))
	w.remove("wrong.yaml")
	w.sync(0)
	w.deleted("ConfigMap/wrong")
}

func TestAChannelFileThatIsEmptiedOrBrokenChangesNothing(t *testing.T) {
	w := newWorld(t)
	w.write("channel.yaml", channelFile("name: a, manifest: a/v2.yaml"))
	w.write("a/v1.yaml", configMap("old"))
	w.write("a/v2.yaml", configMap("a"))
	w.sync(0)
	w.channeld(0, "sync", w.dir+"/channel.yaml")
	w.sync(0)
	for _, text := range []string{"", "404: Not Found", "kind: Addons\nspec: [", "kind: Addon\nspec: {addons: []}"} {
		w.write("channel.yaml", text)
		w.sync(1).has("channel.yaml")
		w.deleted("ConfigMap/old")
		w.present("ConfigMap/a")
	}
}

func TestAnotherSourceUnderADefaultedNameIsRefused(t *testing.T) {
	w := newWorld(t)
	w.write("a/manifests/a.yaml", configMap("a"), anchor)
	w.write("b/manifests/b.yaml", configMap("b"), anchor)
	w.channeld(0, "sync", w.dir+"/a/manifests", "--channel", "$NS")
	must(t, os.Rename(w.dir+"/b/manifests", w.dir+"/b/"+w.name))
	w.channeld(1, "sync", w.dir+"/b/$NS").has("a/manifests", "pass --channel $NS")
	w.present("ConfigMap/a")
	w.deleted("ConfigMap/b")
	w.channeld(0, "sync", w.dir+"/b/$NS", "--channel", "$NS")
	w.channeld(1, "sync", w.dir+"/mistyped", "--channel", "$NS")
	w.channeld(0, "sync", w.dir+"/b/$NS")
	w.deleted("ConfigMap/a")
}

func TestASourceThatIsFilledAgainGetsTheWholeDelay(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a"))
	w.write("b.yaml", configMap("b"))
	d := w.run("--prune-delay", "5s")
	w.awaitPresent("ConfigMap/a", "ConfigMap/b")
	w.remove("a.yaml", "b.yaml")
	w.awaitStatus("the source is empty")
	awaitRenewals(w, 5) // which outlast the delay
	w.write("a.yaml", configMap("a"))
	w.eventually("the first file is read", func() bool { return d.count(`"pending"`)+d.count(`"deleted"`) > 0 })
	w.write("b.yaml", configMap("b", "data: {is: back}"))
	w.awaitField("ConfigMap/b", ".data.is", "back")
	d.log().lacks(`"deleted"`)
}

func TestObjectsThatLeaveAnIgnoredBaseArePruned(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor)
	w.write(".channeldignore", "base/")
	w.write("prod/kustomization.yaml", "resources: [../base]")
	w.write("base/kustomization.yaml", "resources: [a.yaml]")
	w.write("base/a.yaml", configMap("a"), configMap("b"))
	w.sync(0)
	w.write("base/a.yaml", configMap("a"))
	w.sync(0).has("deleted: ConfigMap $NS/b")
	w.write(".channeldignore", "base/\nprod/")
	w.sync(3).has("came from prod, which is still there")
	w.remove("prod")
	w.sync(0).has("deleted: ConfigMap $NS/a")
}
