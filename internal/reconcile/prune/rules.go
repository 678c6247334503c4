package prune

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// rulesOf returns the prune entries of the addons that are not frozen, as the
// record last had them, so also of those that have left. An automatic spec counts
// only for the addons that are known to have leftovers.
func rulesOf(in *brakes.Facts, withLeftovers sets.Set[string], cached func(manifest.ID) *live.Object) []pruner.Rule {
	var rules []pruner.Rule
	for _, label := range slices.Sorted(maps.Keys(in.State.Addons)) {
		recorded := in.State.Addons[label]
		if recorded.Prune == nil || in.Desired.Frozen(label, in.Controls, in.Now) {
			continue
		}
		rules = append(rules, recorded.Prune.Rules(label)...)
		if recorded.Prune.Auto && withLeftovers.Has(label) {
			rules = append(rules, recorded.OwnRules(label)...)
		}
	}
	return append(rules, takeBackRules(in, cached)...)
}

// takeBackRules covers what a rollback deletes of an addon that is not pruned by itself.
func takeBackRules(in *brakes.Facts, cached func(manifest.ID) *live.Object) (rules []pruner.Rule) {
	for _, id := range slices.SortedFunc(maps.Keys(in.Desired.TakenBack), manifest.ID.Compare) {
		object := cached(id)
		if object == nil {
			continue
		}
		label := object.Marks().Addon
		if recorded := in.State.Addons[label]; recorded == nil || recorded.Prune != nil && recorded.Prune.Auto {
			continue
		}
		byName := fields.OneTermEqualSelector("metadata.name", id.Name)
		spec := pruner.KindSpec{Group: id.Group, Kind: id.Kind, FieldSelector: byName.String()}
		if id.Namespace != "" {
			spec.Namespaces = []string{id.Namespace}
		}
		rules = append(rules, pruner.Rule{Addon: label, KindSpec: spec})
	}
	return rules
}
