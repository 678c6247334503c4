package live

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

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
