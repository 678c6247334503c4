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
	"channeld.io/channeld/pkg/suggest"
)

// servingLimit is how long a pass waits for a new kind. With several API servers
// a definition is established after five seconds.
const servingLimit = 15 * time.Second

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

// awaitDefinitions waits until the kinds that were just defined are served, and
// starts to track those that the channel uses.
func (p *pass) awaitDefinitions(ctx context.Context, applied []*item) {
	defined := map[schema.GroupKind]bool{}
	for _, it := range applied {
		if it.Defines != nil && it.action.Changes() {
			defined[it.Defines.GroupKind] = true
		}
	}
	if len(defined) == 0 {
		return
	}
	patience, cancel := context.WithTimeout(ctx, servingLimit)
	defer cancel()
	pace := wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.5, Cap: time.Second, Steps: 100}
	// A kind that does not come fails its objects, which says more than this error.
	_ = pace.DelayFunc().Until(patience, true, false, func(ctx context.Context) (bool, error) {
		p.cache.Forget()
		catalog, err := p.cache.Catalog(ctx)
		return err == nil && !slices.ContainsFunc(applied, func(it *item) bool { return it.action.Changes() && !isServed(catalog, it) }), nil
	})
	scope, versions := p.scope()
	maps.DeleteFunc(scope, func(kind schema.GroupKind, _ sets.Set[string]) bool { return !defined[kind] })
	maps.Copy(p.unlisted, p.cache.Track(ctx, scope, versions))
}

// isServed reports whether an item, if it is a definition, has taken effect.
func isServed(catalog *cluster.Catalog, it *item) bool {
	return it.Defines == nil || !slices.ContainsFunc(it.Defines.Served, func(version string) bool {
		_, err := catalog.Find(it.Defines.GroupKind, version)
		return err != nil
	})
}
