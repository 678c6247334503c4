package pruner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/parallel"
)

// occupiedNamespace holds a Namespace whose deletion would take anything along.
func occupiedNamespace(ctx context.Context, q *inquiry, namespace *cluster.Object) (string, error) {
	if namespace.GroupKind() != manifest.Namespace {
		return "", nil
	}
	if declared := q.declaredWhere(func(id manifest.ID) bool { return id.Namespace == namespace.Name }); len(declared) > 0 {
		return "still holds the declared " + some(declared), nil
	}
	catalog, err := q.freshCatalog(ctx)
	if err != nil {
		return "", err
	}
	for _, group := range catalog.Silent() {
		// Metrics are computed on request: nothing of theirs can be lost.
		if !strings.HasSuffix(group, "metrics.k8s.io") {
			return "", fmt.Errorf("API group %s does not answer", group)
		}
	}
	var queries []cluster.Query
	for _, resource := range catalog.Stored() {
		if resource.Namespaced && (resource.Resource != "events" || manifest.StageOf(resource.Kind) == manifest.StageCustom) {
			queries = append(queries, cluster.Query{Kind: resource.Kind, Namespace: namespace.Name})
		}
	}
	return q.survivors(ctx, "still holds ", queries)
}

// instantiatedCRD holds a CustomResourceDefinition whose deletion would take
// objects along.
func instantiatedCRD(ctx context.Context, q *inquiry, crd *cluster.Object) (string, error) {
	if crd.GroupKind() != manifest.CRD {
		return "", nil
	}
	catalog, err := q.freshCatalog(ctx)
	if err != nil {
		return "", err
	}
	for _, resource := range catalog.Stored() {
		if resource.GroupResource().String() != crd.Name {
			continue
		}
		if declared := q.declaredWhere(func(id manifest.ID) bool { return id.GroupKind() == resource.Kind }); len(declared) > 0 {
			return "still defines the declared " + some(declared), nil
		}
		return q.survivors(ctx, "still defines ", []cluster.Query{{Kind: resource.Kind}})
	}
	return "", errors.New("it is not served, so its objects cannot be listed")
}

func (q *inquiry) declaredWhere(match func(manifest.ID) bool) []manifest.ID {
	return slices.DeleteFunc(q.Declared.UnsortedList(), func(id manifest.ID) bool { return !match(id) })
}

// survivors names, after prefix, the objects that would outlive this prune but
// for the deletion of their container.
func (q *inquiry) survivors(ctx context.Context, prefix string, queries []cluster.Query) (string, error) {
	type finding struct {
		ids []manifest.ID
		err error
	}
	var ids []manifest.ID
	for _, f := range parallel.Map(queries, parallel.Requests/4, func(query cluster.Query) (f finding) {
		f.ids, f.err = q.survivorsOf(ctx, query)
		return f
	}) {
		if f.err != nil {
			return "", f.err
		}
		ids = append(ids, f.ids...)
	}
	if len(ids) == 0 {
		return "", nil
	}
	return prefix + some(ids), nil
}

func (q *inquiry) survivorsOf(ctx context.Context, query cluster.Query) ([]manifest.ID, error) {
	objects, err := q.list(ctx, query)
	if err != nil {
		return nil, err
	}
	var ids []manifest.ID
	for _, object := range objects {
		if survives, err := q.survives(ctx, object); err != nil {
			return nil, err
		} else if survives {
			ids = append(ids, object.ID)
		}
	}
	return ids, nil
}

func (q *inquiry) survives(ctx context.Context, object *cluster.Object) (bool, error) {
	switch kind := object.GroupKind(); {
	case q.going.Has(object.UID) || object.Terminating:
		return false, nil
	case markedToKeep(q.Pruner, object) != "" || foundational(q.Pruner, object) != "" || kind == manifest.PersistentVolumeClaim:
		return true, nil
	case len(object.Owners) == 0 && object.Marks().Channel == "" && incidental(object):
		return false, nil
	}
	goes, err := q.collected(ctx, object, 0)
	return !goes, err
}

// incidental reports whether an object appears by itself and holds nothing that
// would be missed: the Lease of a leader election, the Endpoints of a Service.
func incidental(object *cluster.Object) bool {
	kind := object.GroupKind()
	return inEveryNamespace(object) || kind == manifest.Lease ||
		kind == manifest.Endpoints && slices.Equal(object.Managers, []string{"kube-controller-manager"})
}
