package live

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// index holds the newest known version of some objects. Versions come from the watch and from the replies to
// channeld's own writes, and either can arrive first.
type index struct {
	objects map[manifest.ID]*Object
	// byAddon holds the objects with valid marks, by the label of their addon.
	byAddon map[string]sets.Set[*Object]
	// deleted holds the objects that channeld has deleted, until the watch reports that they are gone.
	deleted sets.Set[types.UID]
	// reached is the resourceVersion up to which objects is complete.
	reached string
}

func newIndex() index {
	return index{
		objects: map[manifest.ID]*Object{},
		byAddon: map[string]sets.Set[*Object]{},
		deleted: sets.New[types.UID](),
	}
}

func (x *index) put(object *Object) {
	x.drop(object.ID)
	x.objects[object.ID] = object
	if marks := object.Marks(); marks.Channel != "" {
		if x.byAddon[marks.Addon] == nil {
			x.byAddon[marks.Addon] = sets.New[*Object]()
		}
		x.byAddon[marks.Addon].Insert(object)
	}
}

func (x *index) drop(id manifest.ID) {
	known := x.objects[id]
	if known == nil {
		return
	}
	delete(x.objects, id)
	addon := known.Marks().Addon
	if len(x.byAddon[addon].Delete(known)) == 0 {
		delete(x.byAddon, addon)
	}
}

// wrote stores the reply to a write, unless the watch has already delivered that version or a later version.
func (x *index) wrote(object *Object) {
	known := x.objects[object.ID]
	if !Newer(object.ResourceVersion, x.reached) {
		return
	}
	if known == nil || Newer(object.ResourceVersion, known.ResourceVersion) {
		x.put(object)
	}
}

// removed records a delete that the server has accepted. An object that takes time to go is kept as terminating.
func (x *index) removed(object *cluster.Object) {
	known, kind := x.objects[object.ID], object.GroupKind()
	if known == nil || known.UID != object.UID {
		return
	}
	x.deleted.Insert(object.UID)
	if len(object.Finalizers) == 0 && kind != manifest.Namespace && kind != manifest.CRD && kind != manifest.Pod {
		x.drop(object.ID)
		return
	}
	summary, description := *known, *known.Object
	description.Terminating = true
	summary.Object = &description
	x.put(&summary)
}

// observed stores an event of the watch. It returns the change, and false if the event is out of date.
func (x *index) observed(object *Object, gone bool) (change Change, isNew bool) {
	x.reached = object.ResourceVersion
	known := x.objects[object.ID]
	overtaken := known != nil &&
		known.ResourceVersion != object.ResourceVersion &&
		!Newer(object.ResourceVersion, known.ResourceVersion)
	if gone {
		x.deleted.Delete(object.UID)
	}
	switch {
	case overtaken || x.deleted.Has(object.UID) && !object.Terminating:
		return Change{}, false
	case gone:
		x.drop(object.ID)
		return Change{Before: known}, known != nil
	}
	x.put(object)
	return Change{Before: known, After: object}, true
}

// Change is what a watch has seen. If Before and After are both nil, the kind has to be listed again, or a slow list
// of the kind has ended.
type Change struct {
	Kind          schema.GroupKind
	Before, After *Object
}

// onlyStatus is true for an update that touched only the status and left health as it was.
func (c Change) onlyStatus() bool {
	if c.Before == nil || c.After == nil {
		return false
	}
	before, after := *c.Before.Object, *c.After.Object
	before.ResourceVersion, after.ResourceVersion = "", ""
	return c.Before.Fields == c.After.Fields && c.Before.Status == c.After.Status && reflect.DeepEqual(before, after)
}

// Newer reports whether one resourceVersion is newer than another. The versions of an aggregated API server need not
// be numbers. In that case, a version that differs is taken to be newer, because it has arrived later.
func Newer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return order > 0 || err != nil && version != than
}
