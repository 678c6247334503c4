package live

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

const (
	// itemsPerGet is about how many listed items cost as much as one GET.
	itemsPerGet = 25
)

var errLongList = errors.New("the list is longer than it is worth")

// Lookup is the answer to whether an object exists.
type Lookup struct {
	Object *Object // nil if it does not
	Err    error
}

// LookUp asks the server for objects that a cache lacks, which may only mean that
// they are unlabelled. Its cost follows the number of objects, not the cluster's size.
func (c *Connection) LookUp(ctx context.Context, ids []manifest.ID) map[manifest.ID]Lookup {
	get := func(id manifest.ID) Lookup { return c.lookAt(ctx, id) }
	list := func(group cluster.Group) map[manifest.ID]Lookup { return c.lookInList(ctx, group) }
	return cluster.GetOrList(ids, get, list)
}

// lookInList returns nil if the list fails or is too long.
func (c *Connection) lookInList(ctx context.Context, group cluster.Group) map[manifest.ID]Lookup {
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

func (c *Connection) lookAt(ctx context.Context, id manifest.ID) Lookup {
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
