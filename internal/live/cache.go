package live

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/parallel"
	"channeld.io/channeld/pkg/pruner"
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

// Cache holds the objects that bear a channel's label. It is the pruner's Lister.
type Cache struct {
	*Connection
	selector string
	changed  func()

	mu    sync.RWMutex
	kinds map[schema.GroupKind]feeds
}

// feeds has one feed under "" for the whole cluster or, where that is forbidden,
// one for each namespace.
type feeds map[string]*Feed

func (f feeds) of(namespace string) *Feed {
	if whole := f[""]; whole != nil {
		return whole
	}
	return f[namespace]
}

// NewCache returns an empty cache. With changed it watches what it tracks, and
// knows health; with nil it lists metadata at every Track.
func NewCache(connection *Connection, channel string, changed func()) *Cache {
	return &Cache{Connection: connection, selector: pruner.ChannelSelector(channel), changed: changed, kinds: map[schema.GroupKind]feeds{}}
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

func (c *Cache) feed(id manifest.ID) *Feed {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.kinds[id.GroupKind()].of(id.Namespace)
}

// Object returns the summary of a labelled object, or nil.
func (c *Cache) Object(id manifest.ID) *Object {
	if feed := c.feed(id); feed != nil {
		return feed.Get(id)
	}
	return nil
}

// Marked returns the channel's objects, without the copies that others made.
func (c *Cache) Marked() []*Object {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var all []*Object
	for _, byNamespace := range c.kinds {
		for _, feed := range byNamespace {
			all = feed.appendTo(all)
		}
	}
	return slices.DeleteFunc(all, func(o *Object) bool { return o.Marks().Channel == "" })
}

// List answers a query for the channel's own objects from memory, and passes
// any other on to the server.
func (c *Cache) List(ctx context.Context, query cluster.Query) ([]*cluster.Object, error) {
	if query.Labels != c.selector || query.Fields != "" {
		return c.Connection.List(ctx, query)
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	var found []*cluster.Object
	for _, feed := range c.kinds[query.Kind] {
		for _, object := range feed.appendTo(nil) {
			if query.Namespace == "" || object.Namespace == "" || object.Namespace == query.Namespace {
				found = append(found, object.Object)
			}
		}
	}
	return found, nil
}

// Wrote takes in the reply to a write, so that the cache is never behind it.
func (c *Cache) Wrote(object *Object) {
	if feed := c.feed(object.ID); feed != nil {
		feed.wrote(object)
	}
}

// Doubt makes the next Track list an object's kind again, after a write whose
// outcome is unknown.
func (c *Cache) Doubt(id manifest.ID) {
	if feed := c.feed(id); feed != nil {
		feed.Close()
	}
}

// Delete deletes an object, and takes that in.
func (c *Cache) Delete(ctx context.Context, object *cluster.Object) error {
	err := c.Connection.Delete(ctx, object)
	if feed := c.feed(object.ID); feed != nil && err == nil {
		feed.removed(object)
	}
	return err
}

// Unmarked takes in that an object has lost the channel's label.
func (c *Cache) Unmarked(object *cluster.Object) {
	if feed := c.feed(object.ID); feed != nil {
		feed.mu.Lock()
		defer feed.mu.Unlock()
		delete(feed.objects, object.ID)
	}
}
