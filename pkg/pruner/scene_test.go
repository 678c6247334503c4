package pruner

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// thing is an object of a scene. Its name is also its UID, and so unique.
type thing struct {
	// id is "Kind.group/namespace/name".
	id string
	// body is the rest of its manifest, in flow style.
	body        string
	annotations map[string]string
	owners      []string
	addon       string
	terminating bool
	finalizers  []string
}

var (
	keep  = map[string]string{manifest.PruneAnnotation: manifest.PruneKeep}
	allow = map[string]string{manifest.PruneAnnotation: manifest.PruneAllow}
)

// scene is the facts that the guards decide on.
type scene struct {
	// leaving are the candidates. leftovers are the channel's too, and no rule covers them.
	leaving, declared, leftovers, others []thing
	// failing holds the error that reading a kind gives.
	failing map[string]error
	// want holds the reason for each candidate that is held, by name.
	want map[string]string
}

var errForbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))

const (
	crd    = "CustomResourceDefinition.apiextensions.k8s.io//widgets.test.io"
	widget = "Widget.test.io"
)

func (t thing) manifest(test *testing.T) *manifest.Object {
	parts := strings.Split(t.id, "/")
	kind := schema.ParseGroupKind(parts[0])
	text := "{apiVersion: " + kind.WithVersion("v1").GroupVersion().String() + ", kind: " + kind.Kind +
		", metadata: {name: " + parts[2] + ", namespace: '" + parts[1] + "'}, " + t.body + "}"
	objects, err := manifest.Parse(t.id, []byte(text))
	if err != nil {
		test.Fatal(err)
	}
	return objects[0]
}

// world is a scene worked out.
type world struct {
	scene
	all        []*cluster.Object
	references map[types.UID][]manifest.Reference
}

func (s scene) build(t *testing.T) (*world, *Pruner, []Verdict) {
	w := &world{scene: s, references: map[types.UID][]manifest.Reference{}}
	p := &Pruner{Channel: "c", Declared: map[manifest.ID]*manifest.Object{}}
	things := slices.Concat(s.leaving, s.declared, s.leftovers, s.others)
	var candidates []Candidate
	for i, thing := range things {
		declared := thing.manifest(t)
		declared.Annotations = thing.annotations
		isOwn := i < len(things)-len(s.others)
		if isOwn {
			declared = declared.Marked(manifest.Marks{Channel: "c", Addon: thing.addon + "addon", Hash: declared.Digest})
		}
		object := &cluster.Object{
			ID: declared.ID, UID: types.UID(declared.Name), Labels: declared.Labels, Annotations: declared.Annotations,
			Terminating: thing.terminating, Finalizers: thing.finalizers, Owners: ownerReferences(thing.owners),
		}
		w.all = append(w.all, object)
		w.references[object.UID] = declared.References
		if isOwn {
			p.Live = append(p.Live, object)
		}
		if i < len(s.leaving) {
			candidates = append(candidates, Candidate{Object: object})
		} else if i < len(s.leaving)+len(s.declared) {
			p.Declared[object.ID] = declared
		}
	}
	var verdicts []Verdict
	for _, candidate := range candidates {
		verdicts = append(verdicts, p.Screen(candidate))
	}
	return w, p, verdicts
}

func ownerReferences(ids []string) (references []metav1.OwnerReference) {
	for _, id := range ids {
		parts := strings.Split(id, "/")
		kind := schema.ParseGroupKind(parts[0])
		references = append(references, metav1.OwnerReference{
			APIVersion: kind.Group + "/v1", Kind: kind.Kind, Name: parts[2], UID: types.UID(parts[2]),
		})
	}
	return references
}

// answer enters in a snapshot the facts that the guards have asked for.
func (w *world) answer(s *snapshot) {
	for key := range s.wantedLists {
		s.lists[key] = w.listing(key)
	}
	for id := range s.wantedObjects {
		found := answer[*cluster.Object]{err: w.failing[id.Kind]}
		at := slices.IndexFunc(w.all, func(o *cluster.Object) bool { return o.Name == id.Name })
		if at >= 0 && found.err == nil {
			found.value = w.all[at]
		}
		s.objects[id] = found
	}
	for name := range s.wantedDefinitions {
		s.definitions[name] = answer[schema.GroupKind]{schema.ParseGroupKind(widget), w.failing["definition"]}
	}
	s.namespaced = &answer[[]schema.GroupKind]{err: w.failing["catalog"]}
	for _, object := range w.all {
		if object.Namespace != "" && s.namespaced.err == nil {
			s.namespaced.value = union(s.namespaced.value, []schema.GroupKind{object.GroupKind()})
		}
	}
	s.forgetWants()
}

func (w *world) listing(key listKey) *listing {
	if err := w.failing[key.kind.Kind]; err != nil {
		return &listing{err: &listError{key.kind, err}}
	}
	found := &listing{users: map[manifest.ID][]*cluster.Object{}}
	for _, object := range w.all {
		if object.GroupKind() == key.kind && (key.namespace == "" || key.namespace == object.Namespace) {
			found.add(object, w.references[object.UID])
		}
	}
	return found
}

// checkScenes runs some guards alone on each scene.
func checkScenes(t *testing.T, guards []guard, scenes map[string]scene) {
	for name, s := range scenes {
		t.Run(name, func(t *testing.T) {
			w, p, verdicts := s.build(t)
			r := newReview(p, verdicts, newSnapshot())
			for !r.settle(guards) {
				w.answer(r.seen)
			}
			var got map[string]string
			for _, v := range withDecision(verdicts, Held) {
				if got == nil {
					got = map[string]string{}
				}
				got[v.Name] = strings.TrimSuffix(v.Reason, AllowAdvice)
			}
			if diff := cmp.Diff(s.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
