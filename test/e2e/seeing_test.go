package e2e

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var outcomeLine = regexp.MustCompile(`(?m)\b(created|adopted|updated|repaired|recreated|deleted|held|kept): \S+ \S+`)

func (o output) outcomes() string {
	return strings.Join(slices.Sorted(slices.Values(outcomeLine.FindAllString(o.stdout, -1))), "\n")
}

func TestDiffIsThePlanThatSyncCarriesOut(t *testing.T) {
	w := newWorld(t)
	agree := func(syncCode int) output {
		t.Helper()
		var preview output
		_, writes := w.requests(func() { preview = w.channeld(1, "diff", w.dir) })
		for _, write := range writes {
			if !strings.Contains(write, "dryRun=All") {
				t.Fatalf("diff wrote: %s", write)
			}
		}
		equal(t, "what sync did", w.sync(syncCode).outcomes(), preview.outcomes())
		return preview
	}
	w.apply("kops", deployment("adopted", "minReadySeconds: 7,", ""))
	stays := []string{
		namespace("$NS-new"),
		widgets,
		widget("a, namespace: $NS-new"),
		configMap("drifts", "data: {a: ours}"),
		deployment("adopted", "", ""),
	}
	w.write("stays.yaml", stays...)
	w.write("a.yaml",
		configMap("changes", "data: {a: one}"),
		binding("a", "view"),
		account("leaves"),
		claim("held"),
		secret("a", "stringData: {same: hunter1, other: hunter2}"),
	)
	agree(0).has("+kind: Widget", "+  a: one", "-  minReadySeconds: 7").lacks(
		"hunter",
		"aHVudGVy",
		"-  progressDeadlineSeconds",
	)
	w.channeld(0, "diff", w.dir).lacks("@@")

	w.patch("kubectl-edit", "ConfigMap/drifts", `{"data":{"a":"theirs"}}`)
	w.write("a.yaml",
		configMap("changes", "data: {a: two}"),
		binding("a", "edit"),
		secret("a", "stringData: {same: hunter1, other: hunter3}"),
	)
	agree(3).has(
		"-  a: one\n+  a: two",
		"-  a: theirs\n+  a: ours",
		"-  other: '*** (before)'\n+  other: '*** (after)'\n   same: '***'",
		"recreated: RoleBinding", "deleted: ServiceAccount", "held: PersistentVolumeClaim").lacks(
		"hunter",
		"aHVudGVy",
		"channeld.io/hash",
	)

	w.write("a.yaml", configMap("changes", "dta: {}"))
	w.channeld(2, "diff", w.dir).has("unknown field dta")
	w.channeld(2, "diff", w.dir+"/missing")
}

func TestDiffReadOnlyNeedsNoRightToWrite(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml",
		deployment("a", "minReadySeconds: 1, revisionHistoryLimit: 3,", ""),
		service("a", "ports: [{port: 80}]"),
		account("leaves"),
	)
	w.sync(0)
	for _, ns := range []string{"$NS", "$NS-state"} {
		grantRule(w, ns, `{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}`)
	}
	readOnly := []string{"diff", w.dir, "--as", "$NS-limited", "--read-only"}
	w.eventually("the Roles are in force", func() bool { return w.try(readOnly...).code == 0 })
	w.write("a.yaml",
		deployment("a", "minReadySeconds: 2,", ""),
		service("a, labels: {a: b}", "ports: [{port: 80}]"),
		configMap("new"),
	)
	w.channeld(2, readOnly[:4]...).has("forbidden")
	w.writesNothing(func() {
		w.channeld(1, readOnly...).has("+  minReadySeconds: 2", "-  revisionHistoryLimit: 3", "+    a: b",
			"created: ConfigMap", "deleted: ServiceAccount").
			lacks("-    protocol", "-        imagePullPolicy")
	})
}

func TestStatusHasAStableShape(t *testing.T) {
	w := newWorld(t)
	w.channeld(1, "status").has("there is no channel")
	w.write("a.yaml", anchor)
	w.write("b.yaml", configMap("Bad"))
	w.sync(1)
	var shape struct {
		Addons, Problems []map[string]json.RawMessage
	}
	var top map[string]json.RawMessage
	text := []byte(w.channeld(0, "status", "-o", "json").stdout)
	must(t, json.Unmarshal(text, &shape))
	must(t, json.Unmarshal(text, &top))
	keys := func(fields map[string]json.RawMessage) string {
		return strings.Join(slices.Sorted(maps.Keys(fields)), " ")
	}
	stable := "addons channel controls daemon hold lastFullPass omittedProblems problems revision source"
	equal(t, "the status", keys(top), stable)
	equal(t, "an addon", keys(shape.Addons[0]), "changed held name objects revision state")
	equal(t, "a problem", keys(shape.Problems[0]), "addon message object type")
	w.channeld(0, "status", "b", "-o", "yaml").has("state: Failed").lacks("name: a\n")
	w.channeld(0, "status").has("no daemon is alive", "Applied", "failed: b.yaml:1: ConfigMap $NS/Bad").lacks("\x1b")
	w.channeld(0, "__complete", "status", "").has("a\nb\n")
}

func TestStatusWaitsForARevisionToBeHealthy(t *testing.T) {
	w := newWorld(t)
	git := newPublisher(w)
	git.publish(files{"a.yaml": anchor})
	d := w.runOn(git.link)
	first, second := strings.Repeat("0", 39)+"1", strings.Repeat("0", 39)+"2"
	w.channeld(0, "status", "--channel", "$NS", "--wait", "--revision", first)
	w.channeld(1, "status", "--wait", "--revision", second, "--timeout", "500ms").
		has("the channel is at revision " + first)

	git.publish(files{"a.yaml": anchor, "b.yaml": slowWidgets + "---\n" + widget("b")})
	w.awaitStatus("Progressing")
	w.channeld(1, "status", "--wait", "--revision", second, "--timeout", "2s").has("addon b is Progressing")
	// With no daemon to keep the record current, status checks health itself.
	d.stop()
	makeReady(w, "b")
	w.channeld(0, "status", "--wait", "--revision", second)
}
