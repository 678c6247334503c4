package live

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Feed holds the summaries of the objects that match a query.
//
// It is an informer that does not mend itself. An informer would serve old data
// while it retried; a feed says that it is stale, so no pass acts on it, and the
// next pass opens another.
type Feed struct {
	query cluster.Query
	stop  context.CancelFunc

	mu      sync.Mutex
	objects map[manifest.ID]*Object
	// deleted holds what we have deleted and the watch has yet to report.
	deleted sets.Set[types.UID]
	// reached is the resourceVersion up to which objects is complete.
	reached string
	current bool
}

// Open lists the objects that match. If changed is not nil it also watches them,
// until ctx ends, and calls changed when one changes or the feed goes stale.
func (c *Connection) Open(ctx context.Context, query cluster.Query, changed func()) (*Feed, error) {
	f := &Feed{query: query, stop: func() {}, objects: map[manifest.ID]*Object{}, deleted: sets.New[types.UID]()}
	var err error
	f.reached, err = c.Visit(ctx, query, func(whole metav1.Object) error {
		object := Summarize(query.Kind, whole)
		f.objects[object.ID] = object
		return nil
	})
	if err == nil && changed != nil {
		err = f.follow(ctx, c, changed)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Current reports whether a watch keeps the feed up to date. A nil feed is not.
func (f *Feed) Current() bool {
	if f == nil {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.current
}

// Close ends the watch. The summaries stay readable.
func (f *Feed) Close() {
	f.stop()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.current = false
}

// Get returns an object's summary, or nil.
func (f *Feed) Get(id manifest.ID) *Object {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.objects[id]
}

func (f *Feed) appendTo(all []*Object) []*Object {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.AppendSeq(all, maps.Values(f.objects))
}

// wrote takes in the reply to a write, unless the watch is already past it.
func (f *Feed) wrote(object *Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	known := f.objects[object.ID]
	if Newer(object.ResourceVersion, f.reached) && (known == nil || Newer(object.ResourceVersion, known.ResourceVersion)) {
		f.objects[object.ID] = object
	}
}

// removed takes in a delete of ours that the server accepted.
func (f *Feed) removed(object *cluster.Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	known := f.objects[object.ID]
	switch kind := object.GroupKind(); {
	case known == nil || known.UID != object.UID:
		return
	case len(object.Finalizers) > 0 || kind == manifest.Namespace || kind == manifest.CRD || kind == manifest.Pod:
		summary, description := *known, *known.Object
		summary.Object, description.Terminating = &description, true
		f.objects[object.ID] = &summary
	default:
		delete(f.objects, object.ID)
	}
	f.deleted.Insert(object.UID)
}

// observed takes in an event, and reports whether it matters to a pass.
func (f *Feed) observed(object *Object, gone bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reached = object.ResourceVersion
	known := f.objects[object.ID]
	overtaken := known != nil && known.ResourceVersion != object.ResourceVersion && !Newer(object.ResourceVersion, known.ResourceVersion)
	if gone {
		f.deleted.Delete(object.UID)
		if !overtaken {
			delete(f.objects, object.ID)
		}
		return known != nil
	}
	if overtaken || f.deleted.Has(object.UID) && !object.Terminating {
		return false
	}
	f.objects[object.ID] = object
	// Of an object that is followed by name, the content matters too.
	return known == nil || f.query.Fields != "" || !alike(known, object)
}

// alike is true across an update that touched only the status and left health as it was.
func alike(a, b *Object) bool {
	x, y := *a.Object, *b.Object
	x.ResourceVersion, y.ResourceVersion = "", ""
	return a.Fields == b.Fields && a.Unready == b.Unready && reflect.DeepEqual(x, y)
}

// Newer compares resourceVersions. Those of an aggregated server need not be
// numbers; then whatever differs and came later is taken to be newer.
func Newer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return order > 0 || err != nil && version != than
}
