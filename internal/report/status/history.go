package status

import (
	"slices"
	"time"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// History returns the revisions that have changed something, the latest first. If addon is not empty, it returns only
// the changes of that addon.
func (s *Status) History(addon string) []record.Revision {
	history := []record.Revision{}
	for _, revision := range s.state.History {
		if addon != "" {
			revision.Addons = slices.DeleteFunc(slices.Clone(revision.Addons), func(change record.AddonChange) bool {
				return manifest.LabelValue(change.Name) != manifest.LabelValue(addon)
			})
			revision.Omitted = 0
		}
		if len(revision.Addons) > 0 {
			history = append(history, revision)
		}
	}
	return history
}

// Find returns an error if the channel has no addon with the name.
func (s *Status) Find(addon string) error {
	_, err := s.state.Find(addon)
	return err
}

// Contains reports whether the channel is at a revision, or at a commit that is known to contain it.
func (s *Status) Contains(revision string) bool { return s.state.Contains(revision) }

// FirstSeen returns when the cluster first had a revision. It returns zero if the record does not have the revision.
func (s *Status) FirstSeen(revision string) (first time.Time) {
	if s.Revision == revision {
		return s.state.RevisionSince
	}
	for _, earlier := range s.state.History {
		if earlier.ID == revision {
			first = earlier.Time
		}
	}
	return first
}
