package live

import (
	"context"
	"errors"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/parallel"
)

// ownPageSize is large because these lists hold only what is kept anyway.
const ownPageSize = 2000

// Scope says where objects may be: the namespaces of each kind, with "" for a
// kind that has none.
type Scope map[schema.GroupKind]sets.Set[string]

// Add widens the scope to an object's place.
func (s Scope) Add(kind schema.GroupKind, namespaces ...string) {
	if s[kind] == nil {
		s[kind] = sets.New[string]()
	}
	s[kind].Insert(namespaces...)
}

// Track makes the cache current for a scope, reading each kind through the
// version given for it if that is served. It returns the kinds that could not be
// read; one that is not served is no failure. Watches last as long as ctx.
func (c *Cache) Track(ctx context.Context, scope Scope, versions map[schema.GroupKind]string) map[schema.GroupKind]error {
	kinds := slices.Collect(maps.Keys(scope))
	errs := parallel.Map(kinds, parallel.Requests, func(kind schema.GroupKind) error {
		err := c.track(ctx, kind, versions[kind], scope[kind])
		if apierrors.IsNotFound(err) { // discovery was out of date, and has been forgotten
			err = c.track(ctx, kind, versions[kind], scope[kind])
		}
		return err
	})
	failures := map[schema.GroupKind]error{}
	for i, err := range errs {
		if err != nil && !errors.Is(err, cluster.ErrNotServed) {
			failures[kinds[i]] = err
		}
	}
	return failures
}

func (c *Cache) track(ctx context.Context, kind schema.GroupKind, version string, namespaces sets.Set[string]) (err error) {
	c.mu.RLock()
	old := c.kinds[kind]
	c.mu.RUnlock()
	if old[""].Current() {
		return nil
	}
	next := feeds{}
	defer func() { c.replace(kind, next) }()
	catalog, err := c.Catalog(ctx)
	if err != nil {
		return err
	}
	if _, err := catalog.Find(kind, version); err != nil {
		version = ""
	}
	query := cluster.Query{Kind: kind, Version: version, Labels: c.selector, Content: c.changed != nil && hasHealth(kind)}
	if !query.Content {
		query.PageSize = ownPageSize
	}
	open := func(namespace string) (err error) {
		feed := old[namespace]
		if query.Namespace = namespace; !feed.Current() {
			feed, err = c.Open(ctx, query, c.changed)
		}
		if err == nil {
			next[namespace] = feed
		}
		return err
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(old)), (*Feed).Current) {
		if err := open(""); !apierrors.IsForbidden(err) || namespaces.Has("") {
			return err
		}
	}
	var errs []error
	for _, namespace := range sets.List(namespaces) {
		errs = append(errs, open(namespace))
	}
	return errors.Join(errs...)
}

func (c *Cache) replace(kind schema.GroupKind, next feeds) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for namespace, feed := range c.kinds[kind] {
		if next[namespace] != feed {
			feed.Close()
		}
	}
	if c.kinds[kind] = next; len(next) == 0 {
		delete(c.kinds, kind)
	}
}

// Retain stops tracking the kinds outside a scope.
func (c *Cache) Retain(scope Scope) {
	c.mu.RLock()
	kinds := slices.Collect(maps.Keys(c.kinds))
	c.mu.RUnlock()
	for _, kind := range kinds {
		if scope[kind] == nil {
			c.replace(kind, nil)
		}
	}
}
