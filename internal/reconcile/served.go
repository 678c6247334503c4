package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/suggest"
)

const (
	// servingLimit is how long a pass waits for a new kind. With several API
	// servers a definition is established after five seconds.
	servingLimit = 15 * time.Second
	servingPoll  = 50 * time.Millisecond
)

// checkServed fails the objects whose kind is not served and not about to be.
func (p *pass) checkServed(catalog *cluster.Catalog) {
	definitions := map[schema.GroupKind]*item{}
	for _, it := range p.items {
		if it.Defines != nil {
			definitions[it.Defines.GroupKind] = it
		}
	}
	for _, it := range p.items {
		if !it.planned {
			continue
		}
		_, err := catalog.Find(it.GroupKind(), it.Version)
		switch definition := definitions[it.GroupKind()]; {
		case err == nil || definition != nil && definition.planned:
		case definition != nil && definition.action == Waiting:
			it.decide(Waiting, "waits for "+definition.String())
			it.hopeless = definition.hopeless
		case definition == nil:
			p.stumble(it, adviseOnKind(catalog, it.GroupKind(), err))
		default:
			p.stumble(it, err)
		}
	}
}

func adviseOnKind(catalog *cluster.Catalog, kind schema.GroupKind, err error) error {
	if _, otherVersions := catalog.Find(kind, ""); otherVersions == nil || !errors.Is(err, cluster.ErrNotServed) {
		return err
	}
	var served []string
	for _, resource := range catalog.Stored() {
		if resource.Kind.Kind == kind.Kind {
			return fmt.Errorf("%w: did you mean apiVersion %s?", err, resource.GroupVersion())
		} else if resource.Group == kind.Group {
			served = append(served, resource.Kind.Kind)
		}
	}
	return fmt.Errorf("%w, and no manifest holds its CustomResourceDefinition%s", err, suggest.Near(kind.Kind, served))
}

// batches splits the applies into those that may go at the same time. The
// definitions that this pass must wait for go ahead of the others, since the
// server establishes them one by one.
func batches(applies []*item) [][]*item {
	needed := kindsOf(applies)
	all := make([][]*item, 1+manifest.StageCount)
	for _, it := range applies {
		at := 1 + int(it.Stage())
		if it.Defines != nil && needed[it.Defines.GroupKind] {
			at = 0
		}
		all[at] = append(all[at], it)
	}
	return all
}

func kindsOf(items []*item) map[schema.GroupKind]bool {
	kinds := map[schema.GroupKind]bool{}
	for _, it := range items {
		kinds[it.GroupKind()] = true
	}
	return kinds
}

// awaitKinds waits until the server has taken up the definitions, among those
// just applied, that a batch needs, and starts to track their kinds.
func (p *pass) awaitKinds(ctx context.Context, batch, applied []*item) {
	needed := kindsOf(batch)
	awaited := slices.DeleteFunc(slices.Clone(applied), func(it *item) bool {
		return it.Defines == nil || !needed[it.Defines.GroupKind] || !it.action.Changes()
	})
	if len(awaited) == 0 {
		return
	}
	// A kind that does not come fails its objects, which says more than this error.
	_ = wait.PollUntilContextTimeout(ctx, servingPoll, servingLimit, true, func(ctx context.Context) (bool, error) {
		p.cache.Forget()
		catalog, err := p.cache.Catalog(ctx)
		return err == nil && !slices.ContainsFunc(awaited, func(it *item) bool { return !isServed(catalog, it) }), nil
	})
	scope, versions := p.scope()
	maps.DeleteFunc(scope, func(kind schema.GroupKind, _ sets.Set[string]) bool { return !needed[kind] })
	maps.Copy(p.unlisted, p.cache.Track(ctx, scope, versions))
}

// isServed reports whether an item, if it is a definition, has taken effect.
func isServed(catalog *cluster.Catalog, it *item) bool {
	return it.Defines == nil || !slices.ContainsFunc(it.Defines.Served, func(version string) bool {
		_, err := catalog.Find(it.Defines.GroupKind, version)
		return err != nil
	})
}
