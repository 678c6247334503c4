package rollback

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/pkg/manifest"
)

// Retreat is a way back from the cluster's content to a good one.
type Retreat struct {
	To *kept.Content
	// Later are the contents that have been applied since, the latest first, as far as they are kept.
	Later []*kept.Content
	// Source are the objects of the source's content, if it can be read, and Applied is
	// set if that is the cluster's content.
	Source  []*manifest.Object
	Applied bool
}

// Objects returns what the addon is to have, and the objects to delete.
func (r Retreat) Objects() (objects []*manifest.Object, takenBack sets.Set[manifest.ID], err error) {
	takenBack = sets.New[manifest.ID]()
	latest := map[manifest.ID]manifest.Saved{}
	inSource := map[manifest.ID]*manifest.Object{}
	for _, object := range r.Source {
		latest[object.ID], inSource[object.ID] = object.SavedName(), object
	}
	for _, later := range slices.Backward(r.Later) {
		takenBack.Insert(later.Added...)
		for _, saved := range later.Objects {
			latest[saved.ID] = saved
		}
	}
	maps.DeleteFunc(takenBack, func(id manifest.ID, _ sets.Empty) bool { return kept.NeverTakenBack(id.GroupKind()) })

	// What is left as it is has its drift repaired, as long as the source tells how.
	leave := func(saved manifest.Saved) {
		object := inSource[saved.ID]
		if object == nil || !r.Applied || object.Hook != nil || object.GroupKind() == manifest.Job {
			object = saved.Skipped(kept.LeftAsItIs)
		}
		objects = append(objects, object)
	}
	for _, good := range r.To.Objects {
		// An old Job would run again.
		if good.Manifest == nil || good.ID.GroupKind() == manifest.Job {
			leave(good)
		} else {
			object, err := withCABundlesOf(latest[good.ID], good).Restore()
			if err != nil {
				return nil, nil, err
			}
			objects = append(objects, object)
		}
		delete(latest, good.ID)
		takenBack.Delete(good.ID)
	}
	for _, id := range slices.SortedFunc(maps.Keys(latest), manifest.ID.Compare) {
		if kept.NeverTakenBack(id.GroupKind()) {
			leave(latest[id])
		} else if !takenBack.Has(id) {
			objects = append(objects, latest[id].Skipped(kept.LeftAsItIs))
		}
	}
	return objects, takenBack, nil
}
