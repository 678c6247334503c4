package live

import (
	"context"
	"errors"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

const (
	// itemsPerGet is about how many listed items cost as much as one GET.
	itemsPerGet = 25
)

var (
	errLongList  = errors.New("the list is longer than it is worth")
	errNotListed = errors.New("no list has covered the object")
)

// Lookup is the answer to whether an object exists.
type Lookup struct {
	Object *Object // Object is nil if the object does not exist.
	Err    error
}

// LookUp asks the server for objects that are not in the cache. Such an object may still exist without the channel's
// label. The cost depends on the number of IDs, not on the size of the cluster.
func (c *Connection) LookUp(ctx context.Context, ids []manifest.ID) map[manifest.ID]Lookup {
	get := func(id manifest.ID) Lookup { return c.lookUpByGet(ctx, id) }
	list := func(group cluster.Group) map[manifest.ID]Lookup { return c.lookUpByList(ctx, group) }
	return cluster.GetOrList(ids, get, list)
}

// LookUpByLists is like LookUp, but leaves out the objects that would each take a GET of their own.
func (c *Connection) LookUpByLists(ctx context.Context, ids []manifest.ID) map[manifest.ID]Lookup {
	skip := func(manifest.ID) Lookup { return Lookup{Err: errNotListed} }
	list := func(group cluster.Group) map[manifest.ID]Lookup { return c.lookUpByList(ctx, group) }
	found := cluster.GetOrList(ids, skip, list)
	maps.DeleteFunc(found, func(_ manifest.ID, lookup Lookup) bool { return errors.Is(lookup.Err, errNotListed) })
	return found
}

// lookUpByList finds a group of objects with one list. It returns nil if the list fails or is too long.
func (c *Connection) lookUpByList(ctx context.Context, group cluster.Group) map[manifest.ID]Lookup {
	ids, query := group.IDs, group.Query
	found := make(map[manifest.ID]Lookup, len(ids))
	for _, id := range ids {
		found[id] = Lookup{}
	}
	budget := itemsPerGet * len(ids)
	query.PageSize = int64(min(budget+1, 500))
	if _, err := c.Visit(ctx, query, func(whole metav1.Object) error {
		id := manifest.NewID(query.Kind, whole.GetNamespace(), whole.GetName())
		if _, wanted := found[id]; wanted {
			found[id] = Lookup{Object: Summarize(query.Kind, whole)}
			return nil
		}
		budget--
		if budget < 0 {
			return errLongList
		}
		return nil
	}); err != nil {
		return nil
	}
	return found
}

func (c *Connection) lookUpByGet(ctx context.Context, id manifest.ID) Lookup {
	resource, err := c.Resource(ctx, id)
	if errors.Is(err, cluster.ErrNotServed) {
		return Lookup{}
	} else if err != nil {
		return Lookup{Err: err}
	}
	whole, err := c.GetMetadata(ctx, resource, id)
	if whole == nil {
		return Lookup{Err: err}
	}
	return Lookup{Object: Summarize(id.GroupKind(), whole)}
}
