package pruner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// fewToList is the number of objects of a kind up to which a GET each is cheaper than a list.
const fewToList = 2

// fill reads all that the guards have asked for. Its requests grow with the kinds
// and namespaces in question, and not with the objects.
func (s *snapshot) fill(ctx context.Context, lister Lister) {
	var lists map[listKey]*listing
	var objects map[manifest.ID]answer[*cluster.Object]
	var reads sync.WaitGroup
	reads.Go(func() { lists = readLists(ctx, lister, s.wantedLists.UnsortedList()) })
	reads.Go(func() { objects = readObjects(ctx, lister, s.wantedObjects.UnsortedList()) })
	if s.wantsNamespaced {
		kinds, err := readNamespacedKinds(ctx, lister)
		s.namespaced = &answer[[]schema.GroupKind]{kinds, err}
	}
	maps.Copy(s.definitions, readDefinitions(ctx, lister, s.wantedDefinitions.UnsortedList()))
	reads.Wait()

	maps.Copy(s.lists, lists)
	maps.Copy(s.objects, objects)
	s.forgetWants()
}

func readNamespacedKinds(ctx context.Context, lister Lister) ([]schema.GroupKind, error) {
	catalog, err := lister.CompleteCatalog(ctx)
	if err != nil {
		return nil, err
	}
	for _, group := range catalog.Silent() {
		// Metrics are computed on request: nothing of theirs can be lost.
		if !strings.HasSuffix(group, "metrics.k8s.io") {
			return nil, fmt.Errorf("API group %s does not answer", group)
		}
	}
	var kinds []schema.GroupKind
	for _, resource := range catalog.Stored() {
		isEvent := resource.Resource == "events" && manifest.StageOf(resource.Kind) != manifest.StageCustom
		if resource.Namespaced && !isEvent {
			kinds = append(kinds, resource.Kind)
		}
	}
	return kinds, nil
}

func readDefinitions(ctx context.Context, lister Lister, crds []string) map[string]answer[schema.GroupKind] {
	answers := map[string]answer[schema.GroupKind]{}
	askAgain := sync.OnceValues(func() (*cluster.Catalog, error) { return lister.CompleteCatalog(ctx) })
	for _, crd := range crds {
		kind, err := definedKind(crd, func() (*cluster.Catalog, error) { return lister.Catalog(ctx) })
		if err != nil {
			kind, err = definedKind(crd, askAgain)
		}
		answers[crd] = answer[schema.GroupKind]{kind, err}
	}
	return answers
}

func definedKind(crd string, read func() (*cluster.Catalog, error)) (schema.GroupKind, error) {
	catalog, err := read()
	if err != nil {
		return schema.GroupKind{}, err
	}
	resource, served := catalog.DefinedBy(crd)
	if !served {
		return schema.GroupKind{}, errors.New("it is not served, so its objects cannot be listed")
	}
	return resource.Kind, nil
}

func readObjects(ctx context.Context, lister Lister, ids []manifest.ID) map[manifest.ID]answer[*cluster.Object] {
	byKind := map[schema.GroupKind][]manifest.ID{}
	for _, id := range ids {
		byKind[id.GroupKind()] = append(byKind[id.GroupKind()], id)
	}
	answers := map[manifest.ID]answer[*cluster.Object]{}
	groups := slices.Collect(maps.Values(byKind))
	for i, found := range parallel.Map(groups, parallel.Requests, func(group []manifest.ID) []answer[*cluster.Object] {
		return readObjectsOfKind(ctx, lister, group)
	}) {
		for j, id := range groups[i] {
			answers[id] = found[j]
		}
	}
	return answers
}

func readObjectsOfKind(ctx context.Context, lister Lister, ids []manifest.ID) []answer[*cluster.Object] {
	resource, err := lister.Locate(ctx, ids[0].GroupKind())
	get := func(id manifest.ID) (*cluster.Object, error) { return lister.Get(ctx, id) }
	if err != nil {
		get = func(manifest.ID) (*cluster.Object, error) { return nil, err }
	} else if len(ids) > fewToList {
		get = listForLookups(ctx, lister, resource, ids)
	}
	answers := make([]answer[*cluster.Object], len(ids))
	for i, id := range ids {
		if resource.Namespaced && id.Namespace == "" {
			answers[i].err = errUntraceable // a cluster-scoped object cannot have a namespaced owner
			continue
		}
		object, err := get(id.InScope(resource.Namespaced, ""))
		if errors.Is(err, cluster.ErrNotServed) || apierrors.IsForbidden(err) && !resource.Namespaced {
			err = errUntraceable
		}
		answers[i] = answer[*cluster.Object]{object, err}
	}
	return answers
}

// listForLookups lists where the IDs are, and returns a function that finds them there.
func listForLookups(ctx context.Context, lister Lister, resource cluster.Resource, ids []manifest.ID) func(manifest.ID) (*cluster.Object, error) {
	keyOf := func(id manifest.ID) listKey {
		return listKey{kind: resource.Kind, namespace: id.InScope(resource.Namespaced, "").Namespace}
	}
	wanted := map[listKey]int{}
	for _, id := range ids {
		wanted[keyOf(id)]++
	}
	listings := readListsOfKind(ctx, lister, slices.Collect(maps.Keys(wanted)), len(ids))
	found := map[manifest.ID]*cluster.Object{}
	for _, listing := range listings {
		for _, object := range listing.objects {
			found[object.ID] = object
		}
	}
	return func(id manifest.ID) (*cluster.Object, error) { return found[id], listings[keyOf(id)].err }
}
