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

// itemsPerRequest is roughly how many objects in a list cost as much as one more request.
const itemsPerRequest = 100

// noLimit reads a list whatever its length.
const noLimit = math.MaxInt32

var errLongList = errors.New("the list is longer than it is worth")

// readLists returns a listing for each key.
func readLists(ctx context.Context, lister Lister, keys []listKey) map[listKey]*listing {
	byKind := map[listKey][]listKey{}
	for _, key := range keys {
		everywhere := key
		everywhere.namespace = ""
		byKind[everywhere] = append(byKind[everywhere], key)
	}
	listings := map[listKey]*listing{}
	read := func(group []listKey) map[listKey]*listing { return readListsOfKind(ctx, lister, group) }
	for _, found := range parallel.Map(slices.Collect(maps.Values(byKind)), parallel.Requests, read) {
		maps.Copy(listings, found)
	}
	return listings
}

// readListsOfKind reads keys that differ only in their namespace. It lists the whole cluster once, unless that is
// forbidden or costs more than one list for each namespace.
func readListsOfKind(ctx context.Context, lister Lister, keys []listKey) map[listKey]*listing {
	listings := map[listKey]*listing{}
	everywhere := keys[0]
	everywhere.namespace = ""
	if len(keys) > 1 {
		limit := itemsPerRequest * len(keys)
		if slices.Contains(keys, everywhere) {
			limit = noLimit
		}
		whole := readList(ctx, lister, everywhere, limit)
		if whole.err == nil {
			return whole.split(keys)
		}
	}
	for i, found := range parallel.Map(keys, parallel.Requests/4, func(key listKey) *listing {
		return readList(ctx, lister, key, noLimit)
	}) {
		listings[keys[i]] = found
	}
	return listings
}

// split divides a listing of all namespaces into a listing for each key.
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

// readList reads one list, and fails if the list has more than limit objects. A kind counts as having no objects
// only after the lister has confirmed that the kind is not served.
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
