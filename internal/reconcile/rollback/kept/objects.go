package kept

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/pkg/manifest"
)

// Content is an addon's objects at one revision. Clusters store it, so its JSON form must stay compatible.
type Content struct {
	Objects []manifest.Saved `json:"objects"`
	// Added are the objects that have been created since the previous good content. A rollback deletes only these
	// objects. Any other object existed before, perhaps as part of another addon.
	Added []manifest.ID `json:"added,omitempty"`
}

// NeverTakenBack reports whether a rollback leaves the objects of a kind as they are. An older version of such an
// object may not fit the data, or would lose some data.
func NeverTakenBack(kind schema.GroupKind) bool {
	return kind == manifest.CRD ||
		kind == manifest.Namespace ||
		kind == manifest.PersistentVolumeClaim ||
		kind == manifest.Secret
}

// ContentOf returns the content to keep for an addon. Of the objects that a rollback leaves as they are, it keeps only
// the names. So the content never holds the values of a Secret.
func ContentOf(addon *plan.Addon, added []manifest.ID) *Content {
	content := &Content{Added: slices.SortedFunc(maps.Keys(sets.New(added...)), manifest.ID.Compare)}
	for _, object := range addon.Objects {
		if object.Hook != nil || NeverTakenBack(object.GroupKind()) {
			content.Objects = append(content.Objects, object.SavedName())
		} else {
			content.Objects = append(content.Objects, object.Saved())
		}
	}
	return content
}

// LeftAsItIs is the manifest.Object.Skip of an object that a rollback neither applies nor deletes.
const LeftAsItIs = "left as it is by a rollback"

// Restore returns the content's objects as they were applied. It needs no source.
func (c *Content) Restore() (objects []*manifest.Object, err error) {
	for _, saved := range c.Objects {
		object := saved.Skipped(LeftAsItIs)
		if saved.Manifest != nil {
			object, err = saved.Restore()
		}
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	return objects, nil
}

// NeededSecrets returns the content's own Secrets that its other objects refer to. A rollback cannot bring back such a
// Secret once it has been pruned.
func (c *Content) NeededSecrets() ([]manifest.ID, error) {
	objects, err := c.Restore()
	own, named := sets.New[manifest.ID](), sets.New[manifest.ID]()
	for _, object := range objects {
		own.Insert(object.ID)
		for _, reference := range object.References {
			if reference.GroupKind() == manifest.Secret && !reference.Optional {
				named.Insert(reference.Target(object.Namespace))
			}
		}
	}
	return slices.SortedFunc(maps.Keys(own.Intersection(named)), manifest.ID.Compare), err
}
