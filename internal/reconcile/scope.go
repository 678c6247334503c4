package reconcile

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/pruner"
)

// widen enters in the state, not yet saved, every addon and every place where it
// has an object or is about to.
func (p *pass) widen() {
	for _, object := range p.before {
		label := object.Marks().Addon
		if p.declared[object.ID] != nil || label == "" {
			continue
		}
		addon, kind := p.state.Addons[label], object.GroupKind().String()
		if addon == nil || !slices.Contains(addon.Kinds[kind], object.Namespace) || slices.Contains(p.state.Doubts.Unswept, kind) {
			p.state.Doubts.Unrecorded = append(p.state.Doubts.Unrecorded, shortUID(object.UID))
		}
		if addon == nil {
			p.state.Addons[label] = &record.Addon{Name: label, Left: true, Prune: &pruner.PruneSpec{Auto: true}}
		}
	}
	p.state.Doubts.Unswept = slices.DeleteFunc(p.state.Doubts.Unswept, func(kind string) bool { return !p.isUnlisted(kind) })
	for label, addon := range p.addons {
		if p.state.Addons[label] == nil {
			p.state.Addons[label] = &record.Addon{}
		}
		recorded := p.state.Addons[label]
		if recorded.Name = addon.Name; addon.Err == nil && addon.Skipped == "" {
			recorded.Prune, recorded.Selector = addon.Prune, addon.Selector
		}
	}
	p.place(p.before, func(string) bool { return true })
}

// commit saves the widened state, so that whatever the applies create is found
// again after a crash at any instant.
func (p *pass) commit(ctx context.Context) error {
	if p.state.FullPass.IsZero() {
		p.markFullPass()
	}
	// An uninstall beside a daemon goes by this, so it is saved before an addon that is back is applied.
	for label, addon := range p.state.Addons {
		addon.Left = addon.Left && p.addons[label] == nil
	}
	if err := p.state.CheckSize(); err != nil {
		return err
	}
	_, err := p.store.Save(ctx, p.state)
	return err
}

// narrow takes out of the state the places where nothing is left.
func (p *pass) narrow(marked []*live.Object) {
	p.place(marked, p.isUnlisted)
	p.cache.Retain(p.state.Scope())
}

func (p *pass) isUnlisted(kind string) bool { return p.unlisted[schema.ParseGroupKind(kind)] != nil }

// place gives each addon the places of its declared and live objects, and those
// that it had of the kinds to keep.
func (p *pass) place(marked []*live.Object, keep func(kind string) bool) {
	scopes := make(map[string]live.Scope, len(p.state.Addons))
	for label, addon := range p.state.Addons {
		maps.DeleteFunc(addon.Kinds, func(kind string, _ []string) bool { return !keep(kind) })
		scopes[label] = addon.Scope()
	}
	for _, it := range p.items {
		scopes[it.Addon.Label].Add(it.GroupKind(), it.Namespace)
	}
	for _, object := range marked {
		if scope := scopes[object.Marks().Addon]; scope != nil {
			scope.Add(object.GroupKind(), object.Namespace)
		}
	}
	for label, addon := range p.state.Addons {
		addon.SetScope(scopes[label])
	}
}
