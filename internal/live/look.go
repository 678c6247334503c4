package live

import (
	"context"
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

const (
	// fewToList is the number of objects up to which a GET each is cheaper than a list.
	fewToList = 2
	// itemsPerGet is about how many listed items cost as much as one GET.
	itemsPerGet = 25
)

var errLongList = errors.New("the list is longer than it is worth")

// Lookup is the answer to whether an object exists.
type Lookup struct {
	Object *Object // nil if it does not
	Err    error
}

// Look asks the server for objects that a cache lacks, which may only mean that
// they are unlabelled. Its cost follows the number of objects, not the cluster's size.
func (c *Connection) Look(ctx context.Context, ids []manifest.ID) map[manifest.ID]Lookup {
	lookups := make(map[manifest.ID]Lookup, len(ids))
	// First a list for each kind, then for each kind and namespace, then a GET each.
	for _, byNamespace := range []bool{false, true} {
		groups := map[manifest.ID][]manifest.ID{}
		for _, id := range ids {
			key := manifest.NewID(id.GroupKind(), "", "")
			if byNamespace {
				key.Namespace = id.Namespace
			}
			groups[key] = append(groups[key], id)
		}
		for _, found := range parallel.Map(slices.Collect(maps.Values(groups)), parallel.Requests, func(group []manifest.ID) map[manifest.ID]Lookup {
			spread := slices.ContainsFunc(group, func(id manifest.ID) bool { return id.Namespace != group[0].Namespace })
			if len(group) <= fewToList || spread == byNamespace {
				return nil
			}
			return c.lookInList(ctx, group, spread)
		}) {
			maps.Copy(lookups, found)
		}
		ids = slices.DeleteFunc(slices.Clone(ids), func(id manifest.ID) bool {
			_, done := lookups[id]
			return done
		})
	}
	for i, lookup := range parallel.Map(ids, parallel.Requests, func(id manifest.ID) Lookup { return c.lookAt(ctx, id) }) {
		lookups[ids[i]] = lookup
	}
	return lookups
}

// lookInList returns nil if the list fails or is too long.
func (c *Connection) lookInList(ctx context.Context, ids []manifest.ID, spread bool) map[manifest.ID]Lookup {
	found := make(map[manifest.ID]Lookup, len(ids))
	for _, id := range ids {
		found[id] = Lookup{}
	}
	budget := itemsPerGet * len(ids)
	query := cluster.Query{Kind: ids[0].GroupKind(), PageSize: int64(min(budget+1, 500))}
	if !spread {
		query.Namespace = ids[0].Namespace
	}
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
