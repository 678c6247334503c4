package channel

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"channeld.io/channeld/internal/base/suggest"
	"channeld.io/channeld/pkg/manifest"
)

// checkDependencies adds what annotations say to each addon's DependsOn, and
// fails the addons that name an unknown one or are part of a cycle.
func checkDependencies(addons []*Addon) {
	byName := map[string]*Addon{}
	for _, addon := range addons {
		byName[addon.Name] = addon
		for _, object := range addon.Objects {
			if names := object.Annotations[manifest.DependsOnAnnotation]; names != "" {
				addon.DependsOn = append(addon.DependsOn, manifest.SplitList(names)...)
			}
		}
		slices.Sort(addon.DependsOn)
		addon.DependsOn = slices.Compact(addon.DependsOn)
	}
	for _, addon := range addons {
		for _, name := range addon.DependsOn {
			if byName[name] == nil {
				addon.Err = errors.Join(addon.Err, fmt.Errorf("addon %s depends on %q, which the channel lacks%s",
					addon.Name, name, suggest.Near(name, slices.Collect(maps.Keys(byName)))))
			}
		}
		if cycle := pathTo(addon, addon, byName, map[*Addon]bool{}); cycle != nil {
			addon.Err = errors.Join(addon.Err, fmt.Errorf("addon %s depends on itself: %s", addon.Name, strings.Join(cycle, " -> ")))
		}
	}
}

// pathTo returns the names along dependencies from one addon to another, or nil.
func pathTo(from, to *Addon, byName map[string]*Addon, seen map[*Addon]bool) []string {
	for _, name := range from.DependsOn {
		next := byName[name]
		if next == to {
			return []string{from.Name, name}
		}
		if next != nil && !seen[next] {
			seen[next] = true
			if rest := pathTo(next, to, byName, seen); rest != nil {
				return append([]string{from.Name}, rest...)
			}
		}
	}
	return nil
}
