package addon

import (
	"context"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/pkg/manifest"
)

// Lookups asks the server whether objects exist, for all the addons that get a turn at the same time. The first addon
// that asks about a kind has the missing objects of all those addons looked up. So an install takes one list for each
// kind, however many addons it has. Only lists are shared, so a GET that hangs delays no other addon. Lookups is safe
// for concurrent use.
type Lookups struct {
	connection *live.Connection
	// byKind returns, for each kind, a function that looks its objects up once.
	byKind func() map[schema.GroupKind]func() map[manifest.ID]live.Lookup
}

// NewLookups returns the lookups for the addons with some labels, and makes no request.
func NewLookups(ctx context.Context, e *env.Env, desired *plan.Desired, labels []string) *Lookups {
	byKind := func() map[schema.GroupKind]func() map[manifest.ID]live.Lookup {
		if len(labels) == 1 {
			return nil
		}
		missing := map[schema.GroupKind][]manifest.ID{}
		for _, object := range desired.ObjectsOf(labels) {
			// Hooks and self-removing Jobs are often missing with no need to be created.
			if object.Hook == nil && !object.SelfRemoving && e.Cache.Object(object.ID) == nil {
				missing[object.GroupKind()] = append(missing[object.GroupKind()], object.ID)
			}
		}
		lookups := map[schema.GroupKind]func() map[manifest.ID]live.Lookup{}
		for kind, ids := range missing {
			lookups[kind] = sync.OnceValue(func() map[manifest.ID]live.Lookup { return e.Connection.LookUpByLists(ctx, ids) })
		}
		return lookups
	}
	return &Lookups{connection: e.Connection, byKind: sync.OnceValue(byKind)}
}

// Of returns a lookup for each of some objects.
func (l *Lookups) Of(ctx context.Context, ids []manifest.ID) map[manifest.ID]live.Lookup {
	if len(ids) == 0 {
		return nil
	}
	shared, kinds := l.byKind(), sets.New[schema.GroupKind]()
	for _, id := range ids {
		if shared[id.GroupKind()] != nil {
			kinds.Insert(id.GroupKind())
		}
	}
	parallel.Each(kinds.UnsortedList(), parallel.Requests, func(kind schema.GroupKind) { shared[kind]() })

	lookups := make(map[manifest.ID]live.Lookup, len(ids))
	var others []manifest.ID
	for _, id := range ids {
		found, asked := live.Lookup{}, false
		if kinds.Has(id.GroupKind()) {
			found, asked = shared[id.GroupKind()]()[id]
		}
		if asked {
			lookups[id] = found
		} else {
			others = append(others, id)
		}
	}
	maps.Copy(lookups, l.connection.LookUp(ctx, others))
	return lookups
}
