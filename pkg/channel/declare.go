package channel

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/pkg/manifest"
)

// Declaration is one object of the channel, named as the cluster will name it.
type Declaration struct {
	*manifest.Object
	// Addon is the addon that declares the object. If several addons do, it is the first by name.
	Addon *Addon
	// Err is set if the channel declares the object twice, with different content.
	Err error
	// Namesakes are the other hooks of the object's release that have the same kind and name.
	Namesakes []*manifest.Object
}

// Scope reports whether a kind is namespaced. known is false if the cluster does not have the kind.
type Scope func(schema.GroupKind) (namespaced, known bool)

// Declarations returns each object once, in the order of the source. An object that needs
// a namespace and names none gets the given namespace. scope may be nil.
func (c *Channel) Declarations(scope Scope, namespace string) []Declaration {
	count := 0
	for _, addon := range c.Addons {
		count += len(addon.Objects)
	}
	namespaced := c.namespaced(scope)
	declarations := make([]Declaration, 0, count)
	index := make(map[manifest.ID]int, count)
	for _, addon := range c.Addons {
		for _, object := range addon.Objects {
			if id := object.InScope(namespaced(object.GroupKind()), namespace); id != object.ID {
				placed := *object
				placed.ID, object = id, &placed
			}
			if at, seen := index[object.ID]; seen {
				declarations[at].add(object, addon)
			} else {
				index[object.ID] = len(declarations)
				declarations = append(declarations, Declaration{Object: object, Addon: addon})
			}
		}
	}
	return declarations
}

// add takes in another manifest of the same object.
func (d *Declaration) add(object *manifest.Object, addon *Addon) {
	switch {
	case d.Skip != "":
		*d = Declaration{Object: object, Addon: addon} // A skipped hook may have the name of an applied object.
	case d.Digest == object.Digest || object.Skip != "":
	case d.Release == object.Release && object.Hook != nil:
		d.Namesakes = append(d.Namesakes, object)
	case d.Release == object.Release && d.Hook != nil:
		d.Object, d.Namesakes = object, append(d.Namesakes, d.Object)
	default:
		d.Err = fmt.Errorf("it is also declared, differently, at %s (addons %s and %s): keep one",
			object.Position, d.Addon.Name, addon.Name)
	}
}

// namespaced returns a function that reports whether a kind is namespaced. It asks scope first,
// then the channel's own CustomResourceDefinitions, and finally makes a guess.
func (c *Channel) namespaced(scope Scope) func(schema.GroupKind) bool {
	scopes := map[schema.GroupKind]bool{}
	for _, addon := range c.Addons {
		for _, object := range addon.Objects {
			if object.Defines != nil {
				scopes[object.Defines.GroupKind] = object.Defines.Namespaced
			}
		}
	}
	return func(kind schema.GroupKind) bool {
		if scope != nil {
			if namespaced, known := scope(kind); known {
				return namespaced
			}
		}
		if namespaced, defined := scopes[kind]; defined {
			return namespaced
		}
		return manifest.LikelyNamespaced(kind)
	}
}
