package live

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

var configMap = manifest.NewID(manifest.ConfigMap, "default", "a")

// version returns the object that is written "uid@resourceVersion", with a ! if
// it is terminating.
func version(text string) *Object {
	text, terminating := strings.CutSuffix(text, "!")
	uid, resourceVersion, _ := strings.Cut(text, "@")
	marks := manifest.Marks{Channel: "platform", Addon: "web"}
	return &Object{Object: &cluster.Object{
		ID:              configMap,
		UID:             types.UID(uid),
		ResourceVersion: resourceVersion,
		Terminating:     terminating,
		Labels:          marks.Labels(),
		Annotations:     marks.Annotations(configMap),
	}}
}

// describe is the reverse of version.
func describe(object *Object) string {
	switch {
	case object == nil:
		return "none"
	case object.Terminating:
		return string(object.UID) + "@" + object.ResourceVersion + "!"
	}
	return string(object.UID) + "@" + object.ResourceVersion
}

func listed(text string) index {
	x := newIndex()
	x.put(version(text))
	x.reached = version(text).ResourceVersion
	return x
}

func TestTheNewestWinsInWhateverOrderItArrives(t *testing.T) {
	// Each begins with a@1 listed. A step is what arrives, its object, and what is then known.
	for name, steps := range map[string][]string{
		"a reply before its event":           {"reply a@2 a@2", "event a@2 a@2"},
		"a reply after its event":            {"event a@2 a@2", "reply a@2 a@2"},
		"a reply after a later edit":         {"event a@2 a@2", "event a@3 a@3", "reply a@2 a@3"},
		"a reply after a later delete":       {"event a@2 a@2", "gone a@3 none", "reply a@2 none"},
		"two replies out of order":           {"reply a@3 a@3", "reply a@2 a@3"},
		"an earlier edit after a reply":      {"reply a@3 a@3", "stale a@2 a@3", "event a@3 a@3"},
		"versions compare as numbers":        {"reply a@10 a@10", "stale a@9 a@10"},
		"versions that are no numbers":       {"event a@y a@y", "event a@x a@x"},
		"our delete before its event":        {"delete a@1 none", "gone-known a@2 none"},
		"our delete after its event":         {"gone a@2 none", "delete a@1 none"},
		"an earlier edit after our delete":   {"delete a@1 none", "stale a@2 none", "gone-known a@3 none"},
		"a finalizer delays our delete":      {"finalize a@1 a@1!", "stale a@2 a@1!", "event a@3! a@3!", "gone a@4! none"},
		"we create it again":                 {"delete a@1 none", "reply b@3 b@3", "gone-known a@2 b@3", "event b@3 b@3"},
		"somebody creates it again":          {"delete a@1 none", "gone-known a@2 none", "event b@3 b@3"},
		"our delete after it was made again": {"gone a@2 none", "event b@3 b@3", "delete a@1 b@3"},
		"a repair before the delete's event": {"reply b@3 b@3", "gone-known a@2 b@3"},
	} {
		t.Run(name, func(t *testing.T) {
			x := listed("a@1")
			for _, step := range steps {
				words := strings.Fields(step)
				arrive(t, &x, words[0], version(words[1]))
				known := x.objects[configMap]
				if got := describe(known); got != words[2] {
					t.Fatalf("%s: got %s", step, got)
				}
				own := x.byAddon["web"]
				if known == nil && len(x.byAddon) > 0 || known != nil && (len(own) != 1 || !own.Has(known)) {
					t.Fatalf("%s: by addon it holds %v", step, x.byAddon)
				}
			}
			if len(x.deleted) > 0 {
				t.Errorf("it still waits for the delete of %v", x.deleted)
			}
		})
	}
}

// arrive tells the index of an object. Of the watch's events, "event" and "gone"
// must be news, and "stale" and "gone-known" must not.
func arrive(t *testing.T, x *index, what string, object *Object) {
	t.Helper()
	switch what {
	case "reply":
		x.wrote(object)
	case "delete":
		x.removed(object.Object)
	case "finalize":
		object.Finalizers = []string{"example.com/cleanup"}
		x.removed(object.Object)
	default:
		if _, news := x.observed(object, strings.HasPrefix(what, "gone")); news != (what == "event" || what == "gone") {
			t.Errorf("%s %s: news is %t", what, describe(object), news)
		}
	}
}

func TestAnObjectThatMovesIsListedUnderOneAddon(t *testing.T) {
	x := listed("a@1")
	moved := version("a@2")
	moved.Labels[manifest.AddonLabel] = "dns"
	x.observed(moved, false)
	if len(x.byAddon) != 1 || !x.byAddon["dns"].Has(moved) {
		t.Errorf("got %v", x.byAddon)
	}
	copied := version("a@3")
	copied.Annotations[manifest.IDAnnotation] = "/ConfigMap/default/other"
	x.observed(copied, false)
	if len(x.byAddon) > 0 {
		t.Errorf("with another object's marks: got %v", x.byAddon)
	}
}

func TestADeleteLeavesEarlierSummariesAsTheyWere(t *testing.T) {
	x := listed("a@1")
	before := x.objects[configMap]
	arrive(t, &x, "finalize", version("a@1"))
	if before.Terminating {
		t.Error("a summary that a pass may hold was changed")
	}
}

func TestOnlyAStatusThatChangesHealthMatters(t *testing.T) {
	for name, test := range map[string]struct {
		change     func(*Object)
		onlyStatus bool
	}{
		"the status":  {func(*Object) {}, true},
		"its health":  {func(o *Object) { o.Unready = "no Pod" }, false},
		"our fields":  {func(o *Object) { o.Fields++ }, false},
		"a label":     {func(o *Object) { o.Labels["a"] = "b" }, false},
		"a finalizer": {func(o *Object) { o.Finalizers = []string{"a"} }, false},
	} {
		after := version("a@2")
		test.change(after)
		if got := (Change{Before: version("a@1"), After: after}).onlyStatus(); got != test.onlyStatus {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
