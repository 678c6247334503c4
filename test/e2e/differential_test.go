package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/testing/testcluster"
)

var histories = flag.Int("histories", 60, "how many histories the differential test runs; 1,000 with -soak")

// knob is a field that a manifest may have, with the values that it may take, in YAML. In the path, 0 stands for
// the first item of a list.
type knob struct {
	path   string
	values []string
}

type shape struct {
	ref, base string
	knobs     []knob
}

const firstContainer = "spec/template/spec/containers/0/"

var metadataKnobs = []knob{
	{"metadata/labels/tier", []string{"a", "b"}},
	{"metadata/annotations/note", []string{"a", "b"}},
}

var shapes = []shape{
	{"Deployment", deployment("x", "", ""), []knob{
		{"spec/minReadySeconds", []string{"1", "2"}},
		{"spec/revisionHistoryLimit", []string{"3", "10"}},
		{"spec/strategy", []string{"{type: Recreate}", "{type: RollingUpdate, rollingUpdate: {maxSurge: 2}}"}},
		{"spec/template/metadata/annotations/note", []string{"a", "b"}},
		{"spec/template/spec/serviceAccountName", []string{"a", "b"}},
		{"spec/template/spec/nodeSelector", []string{"{a: a}", "{b: b}"}},
		{"spec/template/spec/tolerations", []string{"[{key: a}]", "[{key: b}, {key: a}]"}},
		{"spec/template/spec/volumes", []string{"[{name: v, emptyDir: {}}]", "[{name: v, configMap: {name: a}}]"}},
		{firstContainer + "args", []string{"[a]", "[a, b]"}},
		{
			firstContainer + "env",
			[]string{"[{name: A, value: a}]", "[{name: A, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]"},
		},
		{firstContainer + "resources/limits/cpu", []string{"100m", "'0.5'"}},
		{firstContainer + "livenessProbe", []string{"{tcpSocket: {port: 80}}", "{httpGet: {port: 80}, periodSeconds: 3}"}},
	}},
	{"Service", service("x", "ports: [{port: 80}]"), []knob{
		{"spec/selector", []string{"{a: a}", "{b: b}"}},
		{"spec/sessionAffinity", []string{"ClientIP", "None"}},
		{"spec/type", []string{"NodePort", "ClusterIP"}},
		{"spec/publishNotReadyAddresses", []string{"true"}},
		{"spec/internalTrafficPolicy", []string{"Local", "Cluster"}},
		{"spec/ports/0/targetPort", []string{"8080", "http"}},
		{"spec/ports/0/name", []string{"a", "b"}},
	}},
	{"Job", job("suspend: true,", "job"), []knob{
		{"spec/backoffLimit", []string{"1", "6"}},
		{"spec/activeDeadlineSeconds", []string{"100", "200"}},
		{firstContainer + "args", []string{"[a]", "[b]"}},
	}},
	{"Role", object("rbac.authorization.k8s.io/v1", "Role", "x"), []knob{
		{"rules", []string{
			"[{apiGroups: [''], resources: [pods], verbs: [get]}]",
			"[{apiGroups: [apps], resources: ['*'], verbs: [list]}]",
		}},
	}},
	{"RoleBinding", object("rbac.authorization.k8s.io/v1", "RoleBinding", "x",
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: a}"), []knob{
		{"subjects", []string{"[{kind: User, name: a}]", "[{kind: Group, name: b}]"}},
	}},
	{
		"ConfigMap",
		configMap("x"),
		[]knob{{"data/a", []string{"a", "b"}}, {"data/b", []string{"a", "''"}}, {"binaryData/c", []string{"YQ==", "Yg=="}}},
	},
	{"Widget.$NS.test", widget("x"), []knob{{"spec/size", []string{"1", "2"}}, {"spec/colour", []string{"red", "blue"}}}},
}

// parentOf returns the map that holds a path's last field, and that field's name.
func parentOf(fields map[string]any, path string) (map[string]any, string) {
	steps := strings.Split(path, "/")
	var node any = fields
	for _, step := range steps[:len(steps)-1] {
		if items, isList := node.([]any); isList {
			node = items[0]
			continue
		}
		parent := node.(map[string]any)
		if parent[step] == nil {
			parent[step] = map[string]any{}
		}
		node = parent[step]
	}
	return node.(map[string]any), steps[len(steps)-1]
}

func valueOf(object *unstructured.Unstructured, path string) string {
	parent, name := parentOf(object.DeepCopy().Object, path)
	text, _ := json.Marshal(parent[name]) // it came from JSON
	return string(text)
}

// history is the life of one object. The histories of a batch share their syncs.
type history struct {
	w *world
	shape
	name   string
	random *rand.Rand
	// declared holds the values of the manifest's knobs, and applied those at the last sync.
	declared, applied map[string]string
	// ours holds the knobs that some manifest has declared, and that nobody else has set since the manifest dropped
	// them.
	ours sets.Set[string]
	// theirs holds what somebody has added to the object's metadata.
	theirs string
	log    []string
}

func (h *history) objectRef() string { return h.ref + "/" + h.name }

func (h *history) set(object *unstructured.Unstructured, path, value string) {
	var decoded any
	must(h.w.t, yaml.Unmarshal([]byte(value), &decoded))
	parent, name := parentOf(object.Object, path)
	parent[name] = decoded
}

func (h *history) manifest() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	must(h.w.t, yaml.Unmarshal([]byte(h.w.expand(h.base)), object))
	object.SetName(h.name)
	for path, value := range h.declared {
		h.set(object, path, value)
	}
	return object
}

func (h *history) client() dynamic.ResourceInterface {
	objects, _, err := resourceOf(h.w, h.objectRef())
	must(h.w.t, err)
	return objects
}

// step changes the manifest, the live object or both.
func (h *history) step() {
	k := h.knobs[h.random.IntN(len(h.knobs))]
	value := k.values[h.random.IntN(len(k.values))]
	actions := []string{
		"declare",
		"declare",
		"declare",
		"drop",
		"drop",
		"edit",
		"edit and commit",
		"apply",
		"restore",
		"annotate",
	}
	action := actions[h.random.IntN(len(actions))]
	if h.applied == nil {
		action = "declare"
	}
	if paths := slices.Sorted(maps.Keys(h.declared)); action == "drop" && len(paths) > 0 {
		k.path = paths[h.random.IntN(len(paths))]
	}
	h.log = append(h.log, action+" "+k.path+" "+value)
	switch action {
	case "drop":
		delete(h.declared, k.path)
	case "restore":
		h.restore()
	case "annotate":
		h.theirs = fmt.Sprint(len(h.log))
		h.w.patch("operator", h.objectRef(), `{"metadata":{"annotations":{"theirs":"`+h.theirs+`"}}}`)
	case "edit", "edit and commit", "apply":
		h.changeByHand(action, k.path, value)
	}
	if action == "declare" || action == "edit and commit" {
		h.declared[k.path] = value
	}
}

func (h *history) changeByHand(action, path, value string) {
	object := h.w.get(h.objectRef())
	h.set(object, path, value)
	var err error
	if action == "apply" {
		object = h.manifest()
		h.set(object, path, value)
		options := metav1.PatchOptions{FieldManager: "other-tool", Force: new(true)}
		_, err = h.client().Patch(h.w.t.Context(), h.name, types.ApplyYAMLPatchType, []byte(h.text(object)), options)
	} else {
		_, err = h.client().Update(h.w.t.Context(), object, metav1.UpdateOptions{FieldManager: "kubectl-edit"})
	}
	if err != nil { // the field cannot be changed, or not by itself
		return
	}
	// A field that the last manifest did not declare now belongs to the other manager.
	for _, k := range h.knobs {
		if h.applied[k.path] == "" && (k.path == path || action == "apply" && h.declared[k.path] != "") {
			h.ours.Delete(k.path)
		}
	}
}

// restore deletes the object and creates it from a copy, as a backup tool does.
func (h *history) restore() {
	object := h.w.get(h.objectRef())
	if h.ref == "Job" { // A Job's selector is generated, and backup tools do not restore finished Jobs.
		return
	}
	h.w.delete(h.objectRef())
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetManagedFields(nil)
	unstructured.RemoveNestedField(object.Object, "spec", "clusterIP")
	unstructured.RemoveNestedField(object.Object, "spec", "clusterIPs")
	_, err := h.client().Create(h.w.t.Context(), object, metav1.CreateOptions{FieldManager: "velero"})
	must(h.w.t, err)
}

func (h *history) text(object *unstructured.Unstructured) string {
	encoded, err := object.MarshalJSON()
	must(h.w.t, err)
	return string(encoded)
}

// check compares the object with a newly created object. was is the object before the sync, and shown is its diff.
func (h *history) check(was *unstructured.Unstructured, shown string) {
	h.applied = maps.Clone(h.declared)
	h.ours.Insert(slices.Collect(maps.Keys(h.declared))...)
	probe := h.manifest()
	probe.SetName("fresh")
	fresh, err := h.client().Create(h.w.t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	must(h.w.t, err)
	live := h.w.get(h.objectRef())
	fail := func(format string, args ...any) {
		h.w.t.Errorf("%s: %s\nafter %s\n%s", h.objectRef(), fmt.Sprintf(format, args...), strings.Join(h.log, "; "), shown)
	}
	changed := false
	for _, k := range h.knobs {
		got, want := valueOf(live, k.path), valueOf(fresh, k.path)
		// What others have added inside a declared field stays too.
		if h.ours.Has(k.path) && got != want && (h.declared[k.path] == "" || !holds(got, want)) {
			fail("%s is %s, and %s in a new object", k.path, got, want)
		}
		changed = changed || was != nil && got != valueOf(was, k.path)
	}
	if was != nil && changed != (shown != "") && live.GetUID() == was.GetUID() {
		fail("whether it has changed is %t, and diff said otherwise", changed)
	}
	if was != nil && live.GetUID() != was.GetUID() {
		h.theirs = ""
	}
	if got := live.GetAnnotations()["theirs"]; got != h.theirs {
		fail("somebody else's annotation is %q, want %q", got, h.theirs)
	}
	h.log = append(h.log, "sync")
}

// holds reports whether the JSON value whole contains every field of the JSON value part.
func holds(whole, part string) bool {
	var a, b map[string]json.RawMessage
	if json.Unmarshal([]byte(whole), &a) != nil || json.Unmarshal([]byte(part), &b) != nil {
		return whole == part
	}
	for name, value := range b {
		if !holds(string(a[name]), string(value)) {
			return false
		}
	}
	return true
}

// diffsIn returns each object's part of the output of diff, by its name.
func diffsIn(text string) map[string]string {
	diffs := map[string]string{}
	for _, part := range strings.Split("\n"+text, "\n--- live ")[1:] {
		heading, _, _ := strings.Cut(part, "\n")
		part, _, _ = strings.Cut(part, "\nwould be ")
		diffs[path.Base(heading)] = part
	}
	return diffs
}

var failedLine = regexp.MustCompile(`(?m)^failed: (seed\d+).*`)

func runHistories(w *world, first, count uint64) {
	var batch []*history
	for seed := first; seed < first+count; seed++ {
		s := shapes[[]int{0, 1, 2, 0, 3, 4, 0, 5, 6, 1}[seed%10]]
		s.knobs = slices.Concat(s.knobs, metadataKnobs)
		batch = append(batch, &history{
			w: w, shape: s, name: fmt.Sprint("seed", seed), random: rand.New(rand.NewPCG(seed, 0)),
			declared: map[string]string{}, ours: sets.New[string](),
		})
	}
	w.apply("test", widgets)
	for round := 0; round < 6 && !w.t.Failed(); round++ {
		before := make([]*unstructured.Unstructured, len(batch))
		for i, h := range batch {
			for range 2 + h.random.IntN(3) {
				h.step()
			}
			w.write(h.name+".json", h.text(h.manifest()))
			before[i] = w.get(h.objectRef())
		}
		shown := w.try("diff", w.dir)
		synced := w.try("sync", w.dir)
		for _, failure := range failedLine.FindAllStringSubmatch(shown.text+synced.text, -1) {
			h := batch[slices.IndexFunc(batch, func(h *history) bool { return h.name == failure[1] })]
			w.t.Errorf("%s\nafter %s", failure[0], strings.Join(h.log, "; "))
		}
		diffs := diffsIn(shown.text)
		for i, h := range batch {
			h.check(before[i], diffs[h.name])
		}
		if !w.t.Failed() {
			w.writesNothing(func() { w.sync(0) })
		}
	}
}

func TestEveryFieldEverDeclaredIsAsInANewObject(t *testing.T) {
	t.Parallel()
	const batchSize = 100
	cluster, total := ownCluster(t, testcluster.Options{}), uint64(*histories)
	if *soak {
		total = 1000
	}
	for done := uint64(0); done < total && !t.Failed(); done += batchSize {
		runHistories(worldIn(t, cluster), *firstSeed+done, min(batchSize, total-done))
	}
}
