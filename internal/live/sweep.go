package live

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/parallel"
)

// Sweep searches every served kind for the channel's objects, and widens scope
// to where it finds some. Where the account may not list the cluster, it looks
// in the namespaces of the scope. The error names the kinds that failed otherwise.
func (c *Cache) Sweep(ctx context.Context, scope Scope) error {
	catalog, err := c.Catalog(ctx)
	if err != nil {
		return err
	}
	namespaces := sets.New[string]()
	for _, known := range scope {
		namespaces = namespaces.Union(known)
	}
	namespaces.Delete("")
	type finding struct {
		kind    schema.GroupKind
		objects []*cluster.Object
		err     error
	}
	var errs []error
	for _, f := range parallel.Map(catalog.Stored(), parallel.Requests, func(resource cluster.Resource) finding {
		f, query := finding{kind: resource.Kind}, cluster.Query{Kind: resource.Kind, Labels: c.selector}
		if c.feed(manifest.NewID(resource.Kind, "", "")) != nil {
			return f
		}
		if f.objects, f.err = c.Connection.List(ctx, query); apierrors.IsForbidden(f.err) && resource.Namespaced {
			for query.Namespace = range namespaces {
				objects, _ := c.Connection.List(ctx, query) // what may not be listed cannot have been applied
				f.objects = append(f.objects, objects...)
			}
		}
		return f
	}) {
		for _, object := range f.objects {
			if object.Marks().Channel != "" {
				scope.Add(f.kind, object.Namespace)
			}
		}
		if !apierrors.IsForbidden(f.err) {
			errs = append(errs, f.err)
		}
	}
	return errors.Join(errs...)
}
