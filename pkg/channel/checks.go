package channel

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"channeld.io/channeld/internal/base/suggest"
	"channeld.io/channeld/internal/render/format"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// checkDependencies fails each addon that depends on an unknown addon or is part of a cycle.
func checkDependencies(addons []*Addon) {
	byName := map[string]*Addon{}
	for _, addon := range addons {
		byName[addon.Name] = addon
	}
	for _, addon := range addons {
		for _, name := range addon.DependsOn {
			if byName[name] == nil {
				suggestion := suggest.Near(name, slices.Collect(maps.Keys(byName)))
				addon.fail(fmt.Errorf("addon %s depends on %q, which the channel lacks%s", addon.Name, name, suggestion))
			}
		}
		if cycle := pathTo(addon, addon, byName, map[*Addon]bool{}); cycle != nil {
			addon.fail(fmt.Errorf("addon %s depends on itself: %s", addon.Name, strings.Join(cycle, " -> ")))
		}
	}
}

// pathTo returns the names along a chain of dependencies from one addon to another, or nil if there is no chain.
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

// checkReleases fails addons that have a release with the same name. The hooks and the generated
// values of such releases could not be told apart.
func checkReleases(addons []*Addon) {
	first := map[manifest.ReleaseKey]*Addon{}
	for _, addon := range addons {
		addon.Releases = slices.CompactFunc(addon.Releases, func(a, b spec.Release) bool { return a.Key == b.Key })
		for _, release := range addon.Releases {
			other := cmp.Or(first[release.Key], addon)
			first[release.Key] = other
			if other != addon {
				const message = "addons %s and %s both have release %s: " +
					"give each its own name, or name a folder that only holds charts for others in %s"
				err := fmt.Errorf(message, other.Name, addon.Name, release.Key, format.IgnoreFile)
				addon.fail(err)
				other.fail(err)
			}
		}
	}
}

func (a *Addon) fail(err error) { a.Err = errors.Join(a.Err, err) }
