package live

import (
	"errors"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Cache holds the objects that have a channel's label. The cache makes no request: a Tracker fills it. It is safe for
// concurrent use.
type Cache struct {
	channel, stateNamespace string

	mu       sync.RWMutex
	kinds    map[schema.GroupKind]feeds
	unlisted map[schema.GroupKind]error
	// assumed is set once the cache holds something that the cluster does not.
	assumed bool
}

// feeds are the feeds of one kind. There is one feed for the whole cluster, under the key "". If the account may not
// list the whole cluster, there is one feed for each namespace.
type feeds map[string]*Feed

// NewCache returns an empty cache for the channel whose record is in a namespace.
func NewCache(channel, stateNamespace string) *Cache {
	return &Cache{
		channel:        channel,
		stateNamespace: stateNamespace,
		kinds:          map[schema.GroupKind]feeds{},
		unlisted:       map[schema.GroupKind]error{},
	}
}

func (c *Cache) feed(id manifest.ID) *Feed {
	c.mu.RLock()
	defer c.mu.RUnlock()
	byNamespace := c.kinds[id.GroupKind()]
	if whole := byNamespace[""]; whole != nil {
		return whole
	}
	return byNamespace[id.Namespace]
}

func (c *Cache) each(visit func(*index)) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, byNamespace := range c.kinds {
		for _, feed := range byNamespace {
			feed.use(visit)
		}
	}
}

// Object returns the summary of a labelled object, or nil.
func (c *Cache) Object(id manifest.ID) *Object { return c.feed(id).Object(id) }

// OwnObject returns the summary of an object that belongs to the channel. It returns nil for any other object.
func (c *Cache) OwnObject(id manifest.ID) *Object {
	if object := c.Object(id); object != nil && object.Marks().BelongTo(c.channel, c.stateNamespace) {
		return object
	}
	return nil
}

// Own returns the channel's objects. It leaves out copies that other controllers have made, and the objects of another
// channel with the same name.
func (c *Cache) Own() (own []*Object) {
	c.each(func(x *index) {
		for _, objects := range x.byAddon {
			own = c.appendOwn(own, objects)
		}
	})
	return own
}

// OfAddon returns the channel's objects that are marked with an addon's label.
func (c *Cache) OfAddon(label string) (own []*Object) {
	c.each(func(x *index) { own = c.appendOwn(own, x.byAddon[label]) })
	return own
}

func (c *Cache) appendOwn(own []*Object, objects sets.Set[*Object]) []*Object {
	for object := range objects {
		// The index has checked the other marks.
		marks := manifest.Marks{Channel: c.channel, StateNamespace: object.Annotations[manifest.StateAnnotation]}
		if marks.BelongTo(c.channel, c.stateNamespace) {
			own = append(own, object)
		}
	}
	return own
}

// Size returns how many objects have valid marks.
func (c *Cache) Size() (size int) {
	c.each(func(x *index) {
		for _, objects := range x.byAddon {
			size += len(objects)
		}
	})
	return size
}

// Unlisted returns the kinds whose objects are unknown, each with the reason.
func (c *Cache) Unlisted() map[schema.GroupKind]error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return maps.Clone(c.unlisted)
}

// Tracks reports whether the cache holds the objects of a kind in all of the given namespaces.
func (c *Cache) Tracks(kind schema.GroupKind, namespaces sets.Set[string]) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	byNamespace := c.kinds[kind]
	return c.unlisted[kind] == nil && (byNamespace[""] != nil || sets.KeySet(byNamespace).IsSuperset(namespaces))
}

// StillListing returns the kinds whose first list has not ended yet.
func (c *Cache) StillListing() sets.Set[schema.GroupKind] {
	kinds := sets.New[schema.GroupKind]()
	for kind, err := range c.Unlisted() {
		if errors.Is(err, ErrStillListing) {
			kinds.Insert(kind)
		}
	}
	return kinds
}

// Wrote stores the server's reply to a write, so that the cache is never older than channeld's own writes.
func (c *Cache) Wrote(object *Object) {
	c.feed(object.ID).use(func(x *index) { x.wrote(object) })
}

// Deleted records that the server has accepted the delete of an object.
func (c *Cache) Deleted(object *cluster.Object) {
	c.feed(object.ID).use(func(x *index) { x.removed(object) })
}

// Released records that an object has lost the channel's label.
func (c *Cache) Released(object *cluster.Object) {
	c.feed(object.ID).use(func(x *index) { x.drop(object.ID) })
}

// Assume stores an object as a write would have left it, for a dry run. After the first call, no list replaces what
// the cache holds.
func (c *Cache) Assume(object *Object) {
	feed := c.feed(object.ID)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.assumed = true
	if feed == nil {
		kind := object.GroupKind()
		if c.kinds[kind] == nil {
			c.kinds[kind] = feeds{}
		}
		if c.kinds[kind][object.Namespace] == nil {
			c.kinds[kind][object.Namespace] = &Feed{stop: func() {}, index: newIndex()}
		}
		feed = c.kinds[kind][object.Namespace]
	}
	feed.use(func(x *index) { x.put(object) })
}

// Retain stops tracking the kinds outside a scope.
func (c *Cache) Retain(scope Scope) {
	c.mu.RLock()
	kinds := sets.KeySet(c.kinds).Union(sets.KeySet(c.unlisted))
	c.mu.RUnlock()
	for kind := range kinds {
		if scope[kind] == nil {
			c.replace(kind, nil, nil)
		}
	}
}

// replace gives a kind new feeds, and closes the old feeds. err is the error of the feeds that could not be opened.
func (c *Cache) replace(kind schema.GroupKind, next feeds, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for namespace, feed := range c.kinds[kind] {
		if next[namespace] != feed {
			feed.Close()
		}
	}
	delete(c.kinds, kind)
	delete(c.unlisted, kind)
	if len(next) > 0 {
		c.kinds[kind] = next
	}
	if err != nil {
		c.unlisted[kind] = err
	}
}
