package pruner

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// itemsPerRequest is about how many listed objects cost as much as one more request.
const itemsPerRequest = 100

var errLongList = errors.New("the list is longer than it is worth")

func readLists(ctx context.Context, lister Lister, keys []listKey) map[listKey]*listing {
	byKind := map[listKey][]listKey{}
	for _, key := range keys {
		everywhere := key
		everywhere.namespace = ""
		byKind[everywhere] = append(byKind[everywhere], key)
	}
	listings := map[listKey]*listing{}
	for _, found := range parallel.Map(slices.Collect(maps.Values(byKind)), parallel.Requests, func(group []listKey) map[listKey]*listing {
		return readListsOfKind(ctx, lister, group, 0)
	}) {
		maps.Copy(listings, found)
	}
	return listings
}

// readListsOfKind serves keys that differ only in their namespace from one list
// of the whole cluster, unless that is forbidden or much longer than theirs.
// expected is how many objects theirs are known to hold.
func readListsOfKind(ctx context.Context, lister Lister, keys []listKey, expected int) map[listKey]*listing {
	listings := map[listKey]*listing{}
	everywhere := keys[0]
	everywhere.namespace = ""
	if len(keys) > 1 {
		limit := expected + itemsPerRequest*len(keys)
		if slices.Contains(keys, everywhere) {
			limit = math.MaxInt32
		}
		whole := readList(ctx, lister, everywhere, limit)
		if whole.err == nil {
			return whole.split(keys)
		}
	}
	for i, found := range parallel.Map(keys, parallel.Requests/4, func(key listKey) *listing {
		return readList(ctx, lister, key, math.MaxInt32)
	}) {
		listings[keys[i]] = found
	}
	return listings
}

// split shares a listing of all namespaces out among keys.
func (l *listing) split(keys []listKey) map[listKey]*listing {
	byNamespace := map[string][]*cluster.Object{}
	for _, object := range l.objects {
		byNamespace[object.Namespace] = append(byNamespace[object.Namespace], object)
	}
	byNamespace[""] = l.objects
	listings := map[listKey]*listing{}
	for _, key := range keys {
		listings[key] = &listing{objects: byNamespace[key.namespace], users: l.users}
	}
	return listings
}

// readList takes a kind to have no objects only once the lister has checked that
// it is really not served.
func readList(ctx context.Context, lister Lister, key listKey, limit int) *listing {
	found, err := visitList(ctx, lister, key, limit)
	if apierrors.IsNotFound(err) || apierrors.IsResourceExpired(err) || errors.Is(err, cluster.ErrNotServed) {
		_, err = lister.Locate(ctx, key.kind)
		if errors.Is(err, cluster.ErrNotServed) {
			return &listing{}
		} else if err == nil {
			found, err = visitList(ctx, lister, key, limit)
		}
	}
	if err != nil {
		return &listing{err: &listError{key.kind, err}}
	}
	return found
}

func visitList(ctx context.Context, lister Lister, key listKey, limit int) (*listing, error) {
	query := cluster.Query{Kind: key.kind, Namespace: key.namespace, Labels: key.labels, Content: key.references}
	if !key.references {
		query.PageSize = int64(min(limit+1, cluster.LargePage))
	} else if key.kind == manifest.Pod {
		query.Fields = "status.phase!=Succeeded,status.phase!=Failed"
	}
	found := &listing{users: map[manifest.ID][]*cluster.Object{}}
	_, err := lister.Visit(ctx, query, func(live metav1.Object) error {
		if len(found.objects) == limit {
			return errLongList
		}
		var references []manifest.Reference
		if whole, ok := live.(*unstructured.Unstructured); ok && key.references {
			references = manifest.References(key.kind, whole.Object)
		}
		found.add(cluster.Describe(key.kind, live), references)
		return nil
	})
	return found, err
}

func (l *listing) add(object *cluster.Object, references []manifest.Reference) {
	l.objects = append(l.objects, object)
	for _, target := range needs(object.ID, references) {
		l.users[target] = append(l.users[target], object)
	}
}
