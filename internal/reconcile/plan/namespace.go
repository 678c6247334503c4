package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
)

// DefaultNamespace returns the namespace for objects that name no namespace. That is the namespace that was asked for,
// or else the namespace that the channel has used so far. A user who forgets -n must not move every object.
func DefaultNamespace(asked string, state *record.State, c *channel.Channel) string {
	switch {
	case asked != "":
		return asked
	case state.Namespace != "":
		return state.Namespace
	case len(state.Addons) == 0:
		return metav1.NamespaceDefault
	}
	// A record of format 1 may lack the default namespace, but it holds the namespaces of each kind.
	var common sets.Set[string]
	for _, addon := range c.Addons {
		for _, namespaces := range possibleDefaults(state, c, addon) {
			if common == nil {
				common = namespaces
			}
			common = common.Intersection(namespaces)
		}
	}
	if len(common) == 1 {
		return sets.List(common)[0]
	}
	return metav1.NamespaceDefault
}

// possibleDefaults returns a set for each kind of which the addon has objects that name no namespace. The set holds
// the recorded namespaces that these objects may be in.
func possibleDefaults(state *record.State, c *channel.Channel, addon *channel.Addon) (possible []sets.Set[string]) {
	named := scopeOf(addon)
	var recorded live.Scope
	entry := state.Addons[addon.Label]
	if entry != nil {
		recorded = entry.Scope()
	} else { // The addon may have been renamed.
		recorded = scopeOfLeft(state, c)
	}
	for kind, namespaces := range named {
		if !namespaces.Has("") || len(recorded[kind]) == 0 || recorded[kind].Has("") {
			continue
		}
		unexplained := recorded[kind].Difference(namespaces)
		switch {
		case len(unexplained) > 0:
			possible = append(possible, unexplained)
		case entry != nil && entry.Content == addon.Content:
			// The objects are not new, so they share a namespace with objects that name their namespace.
			possible = append(possible, recorded[kind])
		}
	}
	return possible
}

func scopeOf(addon *channel.Addon) live.Scope {
	scope := live.Scope{}
	for _, object := range addon.Objects {
		scope.Add(object.GroupKind(), object.Namespace)
	}
	return scope
}

// scopeOfLeft returns the places of the recorded addons that the source no longer has.
func scopeOfLeft(state *record.State, c *channel.Channel) live.Scope {
	scope := live.Scope{}
	for label, entry := range state.Addons {
		if !slices.ContainsFunc(c.Addons, func(addon *channel.Addon) bool { return addon.Label == label }) {
			scope.Merge(entry.Scope())
		}
	}
	return scope
}
