package variables

import (
	"maps"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/pkg/manifest"
)

// Declared holds the objects that the source itself declares and that its variables depend on:
// the ConfigMaps and Secrets with values, and the definitions that give the types of fields.
//
// A load needs these objects before it has rendered them. So the load assumes the objects that
// the previous load has found, and is repeated if it finds different objects.
type Declared struct {
	sources     map[manifest.ID]*manifest.Object
	definitions map[schema.GroupKind]*manifest.Object
}

// Equal reports whether both hold the same objects with the same content.
func (d Declared) Equal(other Declared) bool {
	same := func(a, b *manifest.Object) bool { return a.Digest == b.Digest }
	return maps.EqualFunc(d.sources, other.sources, same) && maps.EqualFunc(d.definitions, other.definitions, same)
}

// FindDeclared returns those of a load's objects that the load's variables depend on.
// defaultNamespace is called only if such an object names no namespace.
func (e *Environment) FindDeclared(objects []*manifest.Object, defaultNamespace func() string) Declared {
	found := Declared{map[manifest.ID]*manifest.Object{}, map[schema.GroupKind]*manifest.Object{}}
	for _, object := range objects {
		kind := object.GroupKind()
		if object.Skip != "" || kind != manifest.ConfigMap && kind != manifest.Secret && kind != manifest.CRD {
			continue
		}
		if object.Defines != nil && e.types.wasNeeded(object.Defines.GroupKind) {
			found.definitions[object.Defines.GroupKind] = object
		}
		for _, source := range e.options.Variables.From {
			if source.Object.GroupKind() != kind || source.Object.Name != object.Name {
				continue
			}
			namespace := object.Namespace
			if namespace == "" {
				namespace = defaultNamespace()
			}
			if namespace == source.Object.Namespace {
				found.sources[source.Object] = object
			}
		}
	}
	return found
}
