package pruner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// fill reads everything that the guards have asked for. The number of requests grows with the number of kinds and
// namespaces, not with the number of objects.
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
		// Metrics are computed on request, so no object of a metrics API can be lost.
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
