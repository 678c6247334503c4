package fleet

import (
	"time"

	"channeld.io/channeld/internal/report/status"
)

// commitLength tells a commit, which may serve many folders, from a digest of one.
const commitLength = 40

// laterThan returns the latest revision of a channel in the fleet, unless it is at that.
func (f Fleet) laterThan(own *status.Status) string {
	latest := own
	for _, row := range f.Rows {
		if other := row.Status; other != nil && shareASource(own, other) && f.follows(other, latest) {
			latest = other
		}
	}
	if latest.Revision == own.Revision {
		return ""
	}
	return latest.Revision
}

func shareASource(a, b *status.Status) bool {
	bothCommits := len(a.Revision) == commitLength && len(b.Revision) == commitLength
	return a.Channel == b.Channel && a.Revision != "" && b.Revision != "" && (bothCommits || a.Source == b.Source)
}

// follows goes by git's ancestry where that is known, and else by which revision the fleet has had first.
func (f Fleet) follows(a, b *status.Status) bool {
	switch {
	case b.Contains(a.Revision):
		return false
	case a.Contains(b.Revision):
		return true
	}
	return f.firstSeen(a.Revision).After(f.firstSeen(b.Revision))
}

func (f Fleet) firstSeen(revision string) (first time.Time) {
	for _, row := range f.Rows {
		if row.Status == nil {
			continue
		}
		if seen := row.FirstSeen(revision); !seen.IsZero() && (first.IsZero() || seen.Before(first)) {
			first = seen
		}
	}
	return first
}
