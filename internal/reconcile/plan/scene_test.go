package plan_test

import (
	"testing"
	"testing/fstest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

const (
	widget     = "---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: widget}}\n"
	definition = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true}]
`
	webhook = `---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: webhook}}
`
)

var (
	noon        = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	target      = plan.Target{Channel: "platform", StateNamespace: "kube-system", Namespace: "default"}
	webhookKind = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"}
)

// files are a source.
type files map[string]string

func configMap(metadata string) string {
	return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + metadata + "}}\n"
}

func load(t *testing.T, source files) *channel.Channel {
	t.Helper()
	fsys := fstest.MapFS{}
	for name, text := range source {
		fsys["source/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	c, err := channel.Load(t.Context(), fsys, "source", channel.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func catalogWith(more ...schema.GroupKind) *cluster.Catalog {
	var resources []cluster.Resource
	for _, kind := range append(more, manifest.ConfigMap, manifest.Job, manifest.Deployment, manifest.CRD, webhookKind) {
		resource := schema.GroupVersionResource{Group: kind.Group, Version: "v1", Resource: kind.Kind}
		resources = append(resources, cluster.Resource{
			GroupVersionResource: resource,
			Kind:                 kind,
			Namespaced:           manifest.LikelyNamespaced(kind),
			Stored:               true,
		})
	}
	return cluster.NewCatalog(resources...)
}

// scene starts as a cluster that has all of a source as it was applied. Objects
// go by their names.
type scene struct {
	plan.Input
	declared map[string]*plan.Object
	live     map[string]*live.Object
	// unplanned are the labels of the addons that have published nothing.
	unplanned sets.Set[string]
}

func newScene(t *testing.T, source files, changes ...func(*scene)) *scene {
	t.Helper()
	s := &scene{declared: map[string]*plan.Object{}, live: map[string]*live.Object{}, unplanned: sets.New[string]()}
	s.Input = plan.Input{Catalog: catalogWith(), State: &record.State{}, Memory: plan.Memory{}, Now: noon, Health: true}
	s.Desired = plan.Declare(load(t, source), nil, target, s.Catalog, nil)
	s.Live = func(id manifest.ID) *live.Object { return s.live[id.Name] }
	for id, object := range s.Desired.Objects {
		applied := object.Marked(object.Marks)
		described := &cluster.Object{
			ID:              id,
			UID:             types.UID(id.Name),
			ResourceVersion: "1",
			Labels:          applied.Labels,
			Annotations:     applied.Annotations,
		}
		s.declared[id.Name] = object
		s.live[id.Name] = &live.Object{Object: described, Fields: 1}
		s.Memory[id] = plan.History{Applied: plan.FingerprintOf(s.live[id.Name])}
	}
	all(changes...)(s)
	return s
}

// planOf plans an addon as its worker would, once the other addons have published their plans.
func (s *scene) planOf(label string) plan.Plan {
	in := s.Input
	in.Label = label
	in.Peer = func(other string) plan.Peer {
		if s.unplanned.Has(other) {
			return plan.UnknownPeer
		}
		s.unplanned.Insert(label) // Two addons may read of each other.
		defer s.unplanned.Delete(label)
		return s.planOf(other).Peer()
	}
	return plan.Make(&in, func(*plan.Input, plan.Plan) {})
}

func (s *scene) step(name string) plan.Step {
	object := s.declared[name]
	for _, step := range s.planOf(object.Marks.Addon).Steps {
		if step.Object == object {
			return step
		}
	}
	panic("no step for " + name)
}

func (s *scene) remember(name string, change func(*plan.History)) {
	id := s.declared[name].ID
	history := s.Memory[id]
	change(&history)
	s.Memory[id] = history
}

func all(changes ...func(*scene)) func(*scene) {
	return func(s *scene) {
		for _, change := range changes {
			change(s)
		}
	}
}

func fullPass(s *scene) { s.Full = true }

func retrying(s *scene) { s.Retry = true }

func adopting(s *scene) { s.Adopt = true }

func restarted(s *scene) { clear(s.Memory) }

func deleted(name string) func(*scene) {
	return func(s *scene) { delete(s.live, name) }
}

func neverApplied(name string) func(*scene) {
	return all(deleted(name), func(s *scene) { delete(s.Memory, s.declared[name].ID) })
}

func annotated(name, key, value string) func(*scene) {
	return func(s *scene) { s.live[name].Annotations[key] = value }
}

// labelled sets a label of object a.
func labelled(key, value string) func(*scene) {
	return func(s *scene) { s.live["a"].Labels[key] = value }
}

func outdated(name string) func(*scene) { return annotated(name, manifest.HashAnnotation, "earlier") }

func edited(name string) func(*scene) {
	return func(s *scene) { s.live[name].Fields, s.live[name].LastWriter = 2, "kubectl-edit" }
}

func terminating(name string) func(*scene) {
	return func(s *scene) { s.live[name].Terminating = true }
}

func unhealthy(name string) func(*scene) {
	return func(s *scene) { s.live[name].Unready = "no Pod" }
}

// unmarked makes object a one that somebody else has made, with some annotations.
func unmarked(annotations map[string]string) func(*scene) {
	return func(s *scene) {
		id := s.declared["a"].ID
		delete(s.live, "a")
		theirs := &cluster.Object{ID: id, UID: "theirs", Annotations: annotations}
		s.Memory[id] = plan.History{Unlabelled: &live.Object{Object: theirs}}
	}
}

func failed(name string, blocker plan.Blocker) func(*scene) {
	return func(s *scene) {
		step := s.step(name)
		s.remember(name, func(h *plan.History) {
			*h = h.AfterFailure(step, plan.Failure{Reason: "refused", Blocker: blocker}, s.live[name])
		})
	}
}

func suspended(addon string) func(*scene) {
	return func(s *scene) { s.Controls.Suspensions = map[string]record.Suspension{addon: {}} }
}

func unlisted(kind schema.GroupKind, err error) func(*scene) {
	return func(s *scene) { s.Unlisted = map[schema.GroupKind]error{kind: err} }
}
