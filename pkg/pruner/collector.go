package pruner

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// fate is what happens to an object if the prune goes ahead with the present verdicts.
type fate struct {
	// goes is set if the object is pruned, or if the garbage collector deletes it because all its owners are
	// deleted.
	goes bool
	// pruned are the pruned objects that cause this object to be deleted.
	pruned []types.UID
	// through are the owners between those pruned objects and this object.
	through []*cluster.Object
	err     error
}

// fateOf predicts what the garbage collector does to an object, by following its owner references upward.
func (r *review) fateOf(object *cluster.Object) *fate {
	if r.going.Has(object.UID) {
		return &fate{goes: true, pruned: []types.UID{object.UID}}
	}
	if len(object.Owners) == 0 {
		return &fate{}
	}
	if known := r.derived.fates[object.UID]; known != nil {
		return known
	}
	// Owners that form a cycle keep each other alive.
	r.derived.fates[object.UID] = &fate{}
	own := &fate{goes: true}
	for _, ref := range object.Owners {
		above := r.fateOfOwner(object, ref)
		if !above.goes && above.err == nil {
			own = above // one owner that stays is enough
			break
		}
		own.goes = own.goes && above.goes
		own.pruned = union(own.pruned, above.pruned)
		own.through = union(own.through, above.through)
		own.err = firstError(own.err, above.err)
	}
	r.derived.fates[object.UID] = own
	return own
}

func (r *review) fateOfOwner(owned *cluster.Object, ref metav1.OwnerReference) *fate {
	if r.going.Has(ref.UID) {
		return &fate{goes: true, pruned: []types.UID{ref.UID}}
	}
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
	owner, err := r.seen.object(manifest.NewID(kind, owned.Namespace, ref.Name))
	switch {
	case errors.Is(err, errUntraceable):
		return &fate{}
	case err != nil:
		return &fate{err: err}
	case owner == nil || owner.UID != ref.UID || owner.Terminating:
		return &fate{goes: true}
	}
	above := *r.fateOf(owner)
	above.through = union(above.through, []*cluster.Object{owner})
	return &above
}

// staying returns the objects that will still exist after the prune.
func (r *review) staying(objects []*cluster.Object) (staying []*cluster.Object, err error) {
	for _, object := range objects {
		fate := r.fateOf(object)
		err = firstError(err, fate.err)
		if !fate.goes && fate.err == nil {
			staying = append(staying, object)
		}
	}
	return staying, err
}

func union[T comparable](items, more []T) []T {
	items = slices.Clip(items)
	for _, item := range more {
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}
