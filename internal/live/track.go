package live

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

const (
	// ownPageSize can be large, because the cache keeps every object of these lists anyway.
	ownPageSize = 2000
	// listTimeout is how long a watching Tracker waits for a list.
	listTimeout = 5 * time.Second
	// briefListTimeout is how long a Tracker waits for the kinds that the caller can go on without.
	briefListTimeout = 250 * time.Millisecond
)

// ErrStillListing is the error of a kind whose first list is taking long.
var ErrStillListing = errors.New("its kind is still being listed")

// Tracker fills a cache from a cluster. It is safe for concurrent use.
type Tracker struct {
	connection *Connection
	cache      *Cache
	changed    func(Change)
	lists      parallel.Background[schema.GroupKind, struct{}]
}

// NewTracker returns a tracker. If changed is set, the tracker watches the objects, and so knows their health. If
// changed is nil, the tracker lists their metadata at every call of Track.
func NewTracker(connection *Connection, cache *Cache, changed func(Change)) *Tracker {
	t := &Tracker{connection: connection, cache: cache, changed: changed}
	if changed != nil {
		t.lists.Timeout = listTimeout
		t.lists.Late = func(kind schema.GroupKind) {
			t.lists.Discard(kind)
			changed(Change{Kind: kind})
		}
	}
	return t
}

// Tracking says what to track.
type Tracking struct {
	Scope Scope
	// Versions holds the API version in which to read each kind. A version that is not served is ignored.
	Versions map[schema.GroupKind]string
	// Recorded is where the channel has had objects. If such a kind seems not to be served, the tracker checks with the
	// server, because a mistake would make the kind's objects appear to be gone.
	Recorded Scope
	// Dispensable are the kinds that the caller can go on without. Track waits only briefly for their lists.
	Dispensable sets.Set[schema.GroupKind]
	// Retry lists the kinds again whose lists have failed. Relist lists all kinds again.
	Retry, Relist bool
}

// Track brings the cache up to date for a scope. The kinds that cannot be read appear in Cache.Unlisted. A kind that
// is not served does not count as a failure. The watches last until ctx ends.
func (t *Tracker) Track(ctx context.Context, tracking Tracking) {
	isCurrent := func(kind schema.GroupKind) bool { return !t.needsList(kind, tracking) }
	kinds := slices.DeleteFunc(slices.Collect(maps.Keys(tracking.Scope)), isCurrent)
	parallel.Each(kinds, parallel.Requests, func(kind schema.GroupKind) {
		waiting := ctx
		if t.changed != nil && tracking.Dispensable.Has(kind) {
			var stop context.CancelFunc
			waiting, stop = context.WithTimeout(ctx, briefListTimeout)
			defer stop()
		}
		_, done := t.lists.Do(waiting, kind, func() struct{} {
			next, err := t.open(ctx, kind, tracking)
			if apierrors.IsNotFound(err) { // The discovery data was out of date. The second attempt fetches it again.
				next, err = t.open(ctx, kind, tracking)
			}
			if errors.Is(err, cluster.ErrNotServed) {
				err = nil
			}
			t.cache.replace(kind, next, err)
			return struct{}{}
		})
		if !done {
			t.noteSlow(kind, tracking.Scope[kind])
		}
	})
}

func (t *Tracker) needsList(kind schema.GroupKind, tracking Tracking) bool {
	t.cache.mu.RLock()
	defer t.cache.mu.RUnlock()
	switch {
	case t.cache.assumed:
		return false
	case t.changed == nil || tracking.Relist:
		return true
	case t.cache.unlisted[kind] != nil:
		return tracking.Retry || errors.Is(t.cache.unlisted[kind], ErrStillListing)
	}
	return !t.cache.kinds[kind].cover(tracking.Scope[kind])
}

// cover reports whether the feeds are current for all of the given namespaces.
func (f feeds) cover(namespaces sets.Set[string]) bool {
	isStale := func(namespace string) bool { return !f[namespace].Current() }
	return f[""].Current() || len(f) > 0 && !slices.ContainsFunc(namespaces.UnsortedList(), isStale)
}

func (t *Tracker) noteSlow(kind schema.GroupKind, namespaces sets.Set[string]) {
	t.cache.mu.Lock()
	defer t.cache.mu.Unlock()
	if t.cache.unlisted[kind] == nil && !t.cache.kinds[kind].cover(namespaces) {
		t.cache.unlisted[kind] = ErrStillListing
	}
}

func (t *Tracker) open(ctx context.Context, kind schema.GroupKind, tracking Tracking) (feeds, error) {
	query, err := t.query(ctx, kind, tracking)
	if err != nil {
		return nil, err
	}
	t.cache.mu.RLock()
	old := t.cache.kinds[kind]
	t.cache.mu.RUnlock()
	namespaces := tracking.Scope[kind].Union(sets.KeySet(old)).Delete("")

	// If a feed for one namespace still works, a list of the whole cluster was forbidden, and is not tried again.
	if tracking.Relist || old[""] != nil || !slices.ContainsFunc(slices.Collect(maps.Values(old)), (*Feed).Current) {
		whole, err := t.connection.Open(ctx, query, t.changed)
		if err == nil {
			return feeds{"": whole}, nil
		} else if !apierrors.IsForbidden(err) || tracking.Scope[kind].Has("") {
			return nil, err
		}
	}
	next := feeds{}
	var errs []error
	for _, namespace := range sets.List(namespaces.Union(tracking.Recorded[kind])) {
		if old[namespace].Current() && !tracking.Relist {
			next[namespace] = old[namespace]
			continue
		}
		query.Namespace = namespace
		feed, err := t.connection.Open(ctx, query, t.changed)
		if err == nil {
			next[namespace] = feed
		} else if tracking.Scope[kind].Has(namespace) || tracking.Recorded[kind].Has(namespace) {
			errs = append(errs, err)
		}
	}
	return next, errors.Join(errs...)
}

func (t *Tracker) query(ctx context.Context, kind schema.GroupKind, tracking Tracking) (cluster.Query, error) {
	query := cluster.Query{
		Kind:    kind,
		Labels:  pruner.ChannelSelector(t.cache.channel),
		Content: t.changed != nil && needsContent(kind) || kind == manifest.Namespace,
	}
	if !query.Content {
		query.PageSize = ownPageSize
	}
	if tracking.Recorded[kind] != nil {
		if _, err := t.connection.Locate(ctx, kind); err != nil {
			return query, err
		}
	}
	catalog, err := t.connection.Catalog(ctx)
	if err != nil {
		return query, err
	}
	if _, err := catalog.Find(kind, tracking.Versions[kind]); err == nil {
		query.Version = tracking.Versions[kind]
	}
	return query, nil
}
