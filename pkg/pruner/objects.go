package pruner

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// readObjects returns an answer for each ID, with a nil value if the object does not exist. An ID that comes from
// an owner reference has the namespace of the owned object, even if the owner's kind is cluster-scoped.
func readObjects(ctx context.Context, lister Lister, ids []manifest.ID) map[manifest.ID]answer[*cluster.Object] {
	answers := map[manifest.ID]answer[*cluster.Object]{}
	resources := map[schema.GroupKind]answer[cluster.Resource]{}
	scoped := map[manifest.ID]manifest.ID{}
	wanted := sets.New[manifest.ID]()
	for _, id := range ids {
		resource, located := resources[id.GroupKind()]
		if !located {
			resource.value, resource.err = lister.Locate(ctx, id.GroupKind())
			resources[id.GroupKind()] = resource
		}
		switch {
		case resource.err != nil:
			answers[id] = answer[*cluster.Object]{err: asUntraceable(resource.err, resource.value)}
		case resource.value.Namespaced && id.Namespace == "":
			// A cluster-scoped object cannot have a namespaced owner.
			answers[id] = answer[*cluster.Object]{err: errUntraceable}
		default:
			scoped[id] = id.InScope(resource.value.Namespaced, "")
			wanted.Insert(scoped[id])
		}
	}

	get := func(id manifest.ID) answer[*cluster.Object] {
		object, err := lister.Get(ctx, id)
		return answer[*cluster.Object]{object, err}
	}
	list := func(group cluster.Group) map[manifest.ID]answer[*cluster.Object] {
		return findInList(ctx, lister, group)
	}
	found := cluster.GetOrList(wanted.UnsortedList(), get, list)
	for id, inScope := range scoped {
		err := asUntraceable(found[inScope].err, resources[id.GroupKind()].value)
		answers[id] = answer[*cluster.Object]{found[inScope].value, err}
	}
	return answers
}

// asUntraceable replaces the errors that only say that an owner cannot be looked up.
func asUntraceable(err error, resource cluster.Resource) error {
	if errors.Is(err, cluster.ErrNotServed) || apierrors.IsForbidden(err) && !resource.Namespaced {
		return errUntraceable
	}
	return err
}

// findInList answers for a group of IDs from one list. It returns nil if a list of several namespaces fails or
// costs more than one list for each namespace. The failure of any other list is the answer for all its IDs.
func findInList(ctx context.Context, lister Lister, group cluster.Group) map[manifest.ID]answer[*cluster.Object] {
	namespaces := sets.New[string]()
	for _, id := range group.IDs {
		namespaces.Insert(id.Namespace)
	}
	limit := noLimit
	if len(namespaces) > 1 {
		limit = len(group.IDs) + itemsPerRequest*len(namespaces)
	}
	listed := readList(ctx, lister, listKey{kind: group.Query.Kind, namespace: group.Query.Namespace}, limit)
	if listed.err != nil && len(namespaces) > 1 {
		return nil
	}
	answers := make(map[manifest.ID]answer[*cluster.Object], len(group.IDs))
	for _, id := range group.IDs {
		answers[id] = answer[*cluster.Object]{err: listed.err}
	}
	for _, object := range listed.objects {
		if _, isWanted := answers[object.ID]; isWanted {
			answers[object.ID] = answer[*cluster.Object]{value: object}
		}
	}
	return answers
}
