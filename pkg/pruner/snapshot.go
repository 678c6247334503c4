package pruner

import (
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

var (
	// errUnread means that the snapshot has noted a question, and that fill has not yet read the answer.
	errUnread = errors.New("not read yet")
	// errUntraceable is for an owner that the garbage collector or this account cannot look up. Such an owner is
	// assumed to stay.
	errUntraceable = errors.New("the owner cannot be looked up")
)

// snapshot holds what has been read of the cluster for the guards. It also collects the questions that it could not
// answer, so that fill can answer all of them with few requests.
type snapshot struct {
	lists       map[listKey]*listing
	objects     map[manifest.ID]answer[*cluster.Object]
	definitions map[string]answer[schema.GroupKind] // by the name of the CRD
	namespaced  *answer[[]schema.GroupKind]

	wantedLists       sets.Set[listKey]
	wantedObjects     sets.Set[manifest.ID]
	wantedDefinitions sets.Set[string]
	wantsNamespaced   bool
}

type answer[T any] struct {
	value T
	err   error
}

// listKey identifies a list: the objects of a kind in a namespace, or in all namespaces if namespace is empty.
type listKey struct {
	kind      schema.GroupKind
	namespace string
	labels    string
	// references also asks which objects each object refers to. The objects are then read with their content.
	references bool
}

type listing struct {
	objects []*cluster.Object
	// users maps the ID of an object to the listed objects that refer to it.
	users map[manifest.ID][]*cluster.Object
	err   error
}

// listError is a failure to list a kind.
type listError struct {
	kind schema.GroupKind
	err  error
}

func (e *listError) Error() string { return e.err.Error() }
func (e *listError) Unwrap() error { return e.err }

func newSnapshot() *snapshot {
	return &snapshot{
		lists:             map[listKey]*listing{},
		objects:           map[manifest.ID]answer[*cluster.Object]{},
		definitions:       map[string]answer[schema.GroupKind]{},
		wantedLists:       sets.New[listKey](),
		wantedObjects:     sets.New[manifest.ID](),
		wantedDefinitions: sets.New[string](),
	}
}

func (s *snapshot) incomplete() bool {
	return s.wantsNamespaced || len(s.wantedLists)+len(s.wantedObjects)+len(s.wantedDefinitions) > 0
}

func (s *snapshot) forgetWants() {
	clear(s.wantedLists)
	clear(s.wantedObjects)
	clear(s.wantedDefinitions)
	s.wantsNamespaced = false
}

func (s *snapshot) list(key listKey) *listing {
	if known := s.lists[key]; known != nil {
		return known
	}
	s.wantedLists.Insert(key)
	return &listing{err: errUnread}
}

// object returns nil if the object does not exist. The ID may have a namespace even if its kind is cluster-scoped.
func (s *snapshot) object(id manifest.ID) (*cluster.Object, error) {
	return lookUp(s.objects, s.wantedObjects, id)
}

// definedKind returns the kind of the CustomResourceDefinition with a name.
func (s *snapshot) definedKind(crd string) (schema.GroupKind, error) {
	return lookUp(s.definitions, s.wantedDefinitions, crd)
}

// namespacedKinds returns every kind that a Namespace can hold, or an error if
// that is not known for certain.
func (s *snapshot) namespacedKinds() ([]schema.GroupKind, error) {
	if s.namespaced == nil {
		s.wantsNamespaced = true
		return nil, errUnread
	}
	return s.namespaced.value, s.namespaced.err
}

func lookUp[K comparable, V any](answers map[K]answer[V], wanted sets.Set[K], key K) (V, error) {
	known, read := answers[key]
	if !read {
		wanted.Insert(key)
		return known.value, errUnread
	}
	return known.value, known.err
}
