package brakes_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

var (
	noon   = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	target = plan.Target{Channel: "platform", StateNamespace: "kube-system", Namespace: "default"}

	helmRelease = schema.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}
	database    = schema.GroupKind{Group: "example.com", Kind: "Database"}
	widget      = schema.GroupKind{Group: "example.com", Kind: "Widget"}

	catalog = cluster.NewCatalog(
		cluster.Resource{Kind: manifest.ConfigMap, Namespaced: true},
		cluster.Resource{Kind: database, Namespaced: true, Categories: []string{"crossplane", "managed"}},
		cluster.Resource{Kind: widget, Namespaced: true, Categories: []string{"all"}},
	)
)

// files are a source.
type files map[string]string

func configMap(name string) string {
	return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}\n"
}

func workload(kind, name string) string {
	return "---\n{apiVersion: apps/v1, kind: " + kind + ", metadata: {name: " + name + "}}\n"
}

func id(kind schema.GroupKind, name string) manifest.ID { return manifest.NewID(kind, "default", name) }

func declare(t *testing.T, source files) *plan.Desired {
	t.Helper()
	fsys := fstest.MapFS{"source/.keep": {}}
	for name, text := range source {
		fsys["source/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	c, err := channel.Load(t.Context(), fsys, "source", channel.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return plan.Declare(c, nil, target, catalog, nil)
}

// marked returns a live object that came from a file. Its UID is its name.
func marked(id manifest.ID, file string) *cluster.Object {
	addon, _, _ := strings.Cut(file, "/")
	marks := manifest.Marks{Channel: target.Channel, StateNamespace: target.StateNamespace, Addon: addon, File: file}
	return &cluster.Object{ID: id, UID: types.UID(id.Name), Labels: marks.Labels(), Annotations: marks.Annotations(id)}
}

func deletable(object *cluster.Object) pruner.Verdict {
	return pruner.Verdict{Candidate: pruner.Candidate{Object: object}, Decision: pruner.Deletable}
}

// scene starts as a delete that nothing holds: ConfigMap old has left addon web.
type scene struct {
	brakes.Facts
	source files
	old    pruner.Verdict
	others []pruner.Verdict
	// unapplied are the declared objects that are outstanding, with their steps.
	unapplied map[manifest.ID]plan.Step
}

func newScene(changes ...func(*scene)) *scene {
	s := &scene{
		Facts: brakes.Facts{
			Catalog:    catalog,
			State:      &record.State{},
			Now:        noon,
			Limit:      50,
			Size:       100,
			SizeBefore: 100,
			Details:    map[manifest.ID]brakes.Details{},
		},
		source:    files{"web/app.yaml": configMap("web"), "dns/app.yaml": configMap("dns")},
		old:       deletable(marked(id(manifest.ConfigMap, "old"), "web/old.yaml")),
		unapplied: map[manifest.ID]plan.Step{},
	}
	all(changes...)(s)
	return s
}

func (s *scene) facts(t *testing.T) *brakes.Facts {
	t.Helper()
	f := s.Facts
	f.Desired = declare(t, s.source)
	for _, id := range slices.SortedFunc(maps.Keys(s.unapplied), manifest.ID.Compare) {
		step := s.unapplied[id]
		step.Object = f.Desired.Objects[id]
		f.Outstanding = append(f.Outstanding, step)
	}
	return &f
}

// verdicts has that of old first.
func (s *scene) verdicts() []pruner.Verdict { return append([]pruner.Verdict{s.old}, s.others...) }

func (s *scene) decide(t *testing.T, approved brakes.Approvals) brakes.Decision {
	t.Helper()
	return brakes.Decide(s.facts(t), s.verdicts(), approved)
}

func all(changes ...func(*scene)) func(*scene) {
	return func(s *scene) {
		for _, change := range changes {
			change(s)
		}
	}
}

func file(name, text string) func(*scene) {
	return func(s *scene) { s.source[name] = text }
}

func oldIs(kind schema.GroupKind, details brakes.Details) func(*scene) {
	return func(s *scene) {
		s.old = deletable(marked(id(kind, "old"), "web/old.yaml"))
		s.Details[s.old.ID] = details
	}
}

func annotated(key, value string) func(*scene) {
	return func(s *scene) { s.old.Annotations[key] = value }
}

func finalized(s *scene) { s.old.Finalizers = []string{"example.com/cleanup"} }

func fromFormat1(s *scene) { delete(s.old.Annotations, manifest.StateAnnotation) }

// leaving makes count objects leave a channel of a size, old among them.
func leaving(count, size int) func(*scene) {
	return func(s *scene) {
		s.Size, s.SizeBefore = size, size
		for i := range count - 1 {
			s.others = append(s.others, deletable(marked(id(manifest.ConfigMap, fmt.Sprint("c", i)), "web/old.yaml")))
		}
	}
}

func peak(size int, age time.Duration) func(*scene) {
	return func(s *scene) { s.State.Brakes.Peaks = []record.Peak{{Size: size, Until: noon.Add(-age)}} }
}

// replaced makes old a Deployment in whose place Deployment new has arrived.
func replaced(old, replacement brakes.Details) func(*scene) {
	return all(oldIs(manifest.Deployment, old), file("web/new.yaml", workload("Deployment", "new")), func(s *scene) {
		s.Details[id(manifest.Deployment, "new")] = replacement
		s.State.Brakes.Replacements = map[string][]manifest.ID{"old": {id(manifest.Deployment, "new")}}
	})
}

func unapplied(id manifest.ID, step plan.Step) func(*scene) {
	return func(s *scene) { s.unapplied[id] = step }
}

// criticalLeaves makes a critical DaemonSet leave a file, with a verdict.
func criticalLeaves(file string, decision pruner.Decision) func(*scene) {
	return func(s *scene) {
		agent := deletable(marked(id(manifest.DaemonSet, "agent"), file))
		agent.Decision = decision
		s.others = append(s.others, agent)
		s.Details[agent.ID] = brakes.Details{PriorityClass: "system-node-critical"}
	}
}

// namesakeIn gives a channel of the same name ConfigMaps in a namespace.
func namesakeIn(namespace string) func(*scene) {
	return func(s *scene) {
		addons := map[string]*record.Addon{"web": {Kinds: map[string][]string{"ConfigMap": {namespace}}}}
		s.Namesakes = map[string]*record.State{"team": {Addons: addons}}
	}
}
