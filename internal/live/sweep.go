package live

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Sweep searches every served kind for the channel's objects. It returns a copy of scope that also has the places
// where it found objects. If the account may not list a kind in the whole cluster, Sweep searches the scope's
// namespaces. The error names the kinds that failed for any other reason.
func (t *Tracker) Sweep(ctx context.Context, scope Scope) (Scope, error) {
	wider := Scope{}
	wider.Merge(scope)
	catalog, err := t.connection.Catalog(ctx)
	if err != nil {
		return wider, err
	}
	namespaces := sets.New[string]()
	for _, known := range scope {
		namespaces = namespaces.Union(known)
	}
	namespaces.Delete("")

	untracked := slices.DeleteFunc(catalog.Stored(), func(resource cluster.Resource) bool {
		return t.cache.feed(manifest.NewID(resource.Kind, "", "")) != nil
	})
	found, errs := parallel.Try(untracked, parallel.Requests, func(resource cluster.Resource) ([]*cluster.Object, error) {
		return t.search(ctx, resource, namespaces)
	})
	for _, object := range slices.Concat(found...) {
		if object.Marks().BelongTo(t.cache.channel, t.cache.stateNamespace) {
			wider.Add(object.GroupKind(), object.Namespace)
		}
	}
	return wider, errors.Join(errs...)
}

func (t *Tracker) search(
	ctx context.Context, resource cluster.Resource, namespaces sets.Set[string],
) ([]*cluster.Object, error) {
	query := cluster.Query{Kind: resource.Kind, Labels: pruner.ChannelSelector(t.cache.channel)}
	objects, err := t.connection.List(ctx, query)
	if !apierrors.IsForbidden(err) {
		return objects, err
	}
	if !resource.Namespaced {
		return nil, nil
	}
	for namespace := range namespaces {
		query.Namespace = namespace
		inside, _ := t.connection.List(ctx, query) // channeld cannot have applied what it may not list.
		objects = append(objects, inside...)
	}
	return objects, nil
}
