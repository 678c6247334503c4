package record

import (
	"maps"

	"channeld.io/channeld/pkg/manifest"
)

// SetAddons replaces some entries, by label. A nil entry removes the addon.
func (s *State) SetAddons(entries map[string]*Addon) { s.Addons = withEntries(s.Addons, entries) }

// EditAddon replaces an addon's entry with a changed copy. It does nothing if the addon has no entry.
func (s *State) EditAddon(label string, change func(*Addon)) {
	if s.Addons[label] == nil {
		return
	}
	entry := *s.Addons[label]
	change(&entry)
	s.SetAddons(map[string]*Addon{label: &entry})
}

// SetReleases replaces some entries. The zero value removes the release.
func (s *State) SetReleases(entries map[manifest.ReleaseKey]Release) {
	s.Releases = withEntries(s.Releases, entries)
}

// SetJobs replaces some entries. The zero value removes the Job.
func (s *State) SetJobs(entries map[string]Job) { s.Jobs = withEntries(s.Jobs, entries) }

// withEntries copies the map only if an entry differs, because earlier states share it.
func withEntries[K, V comparable](original, entries map[K]V) map[K]V {
	var absent V
	next, copied := original, false
	for key, entry := range entries {
		if next[key] == entry {
			continue
		}
		if !copied {
			next, copied = make(map[K]V, len(original)+1), true
			maps.Copy(next, original)
		}
		if entry == absent {
			delete(next, key)
		} else {
			next[key] = entry
		}
	}
	return next
}
