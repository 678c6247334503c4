package live

import (
	"context"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/pruner"
)

// Lister returns the pruner's view of the cluster. It lists the channel's own objects from the cache, and sends any
// other query to the server.
func (c *Cache) Lister(client *cluster.Client) pruner.Lister { return cachedLister{client, c} }

type cachedLister struct {
	*cluster.Client
	cache *Cache
}

func (l cachedLister) List(ctx context.Context, query cluster.Query) ([]*cluster.Object, error) {
	if query.Labels != pruner.ChannelSelector(l.cache.channel) || query.Fields != "" {
		return l.Client.List(ctx, query)
	}
	l.cache.mu.RLock()
	defer l.cache.mu.RUnlock()
	var found []*cluster.Object
	for _, feed := range l.cache.kinds[query.Kind] {
		feed.use(func(x *index) {
			for _, object := range x.objects {
				if query.Namespace == "" || object.Namespace == "" || object.Namespace == query.Namespace {
					found = append(found, object.Object)
				}
			}
		})
	}
	return found, nil
}

// Describe returns the cluster.Object of each summary.
func Describe(objects []*Object) []*cluster.Object {
	described := make([]*cluster.Object, len(objects))
	for i, object := range objects {
		described[i] = object.Object
	}
	return described
}
