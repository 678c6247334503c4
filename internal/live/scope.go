package live

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Scope says where objects may be. It holds the namespaces of each kind, and "" for a cluster-scoped kind.
type Scope map[schema.GroupKind]sets.Set[string]

// Add adds a kind in some namespaces to the scope.
func (s Scope) Add(kind schema.GroupKind, namespaces ...string) {
	if s[kind] == nil {
		s[kind] = sets.New[string]()
	}
	s[kind].Insert(namespaces...)
}

// Merge adds all of another scope to the scope.
func (s Scope) Merge(other Scope) {
	for kind, namespaces := range other {
		s.Add(kind, namespaces.UnsortedList()...)
	}
}
