package manifest

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ID names an object in a cluster, whatever API version it is read through.
type ID struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// NewID names the object of a kind in a namespace, which may be empty.
func NewID(kind schema.GroupKind, namespace, name string) ID {
	return ID{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}
}

// GroupKind returns the object's kind.
func (id ID) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: id.Group, Kind: id.Kind}
}

// String returns the ID as people see it: "ConfigMap kube-system/coredns".
func (id ID) String() string {
	if id.Namespace == "" {
		return id.Kind + " " + id.Name
	}
	return id.Kind + " " + id.Namespace + "/" + id.Name
}

// Key returns the ID as stored marks hold it: "apps/Deployment/dns/coredns".
func (id ID) Key() string {
	return id.Group + "/" + id.Kind + "/" + id.Namespace + "/" + id.Name
}

// Compare orders IDs by kind, namespace and name.
func (id ID) Compare(other ID) int {
	return cmp.Or(
		cmp.Compare(id.Kind, other.Kind),
		cmp.Compare(id.Group, other.Group),
		cmp.Compare(id.Namespace, other.Namespace),
		cmp.Compare(id.Name, other.Name),
	)
}

// InScope returns the ID as a cluster would store it. A cluster-scoped object has no namespace. A namespaced object
// that names no namespace gets fallback.
func (id ID) InScope(namespaced bool, fallback string) ID {
	id.Namespace = cmp.Or(id.Namespace, fallback)
	if !namespaced {
		id.Namespace = ""
	}
	return id
}

// HasKey reports whether key equals the ID's Key. It allocates nothing.
func (id ID) HasKey(key string) bool {
	for _, part := range [...]string{id.Group, id.Kind, id.Namespace} {
		first, rest, _ := strings.Cut(key, "/")
		if first != part {
			return false
		}
		key = rest
	}
	return key == id.Name
}
