package fleet

import (
	"time"

	"channeld.io/channeld/internal/report/status"
)

// commitLength is the length of a git commit. A revision of another length is a digest, which can be compared only
// between clusters that read the same folder.
const commitLength = 40

// laterThan returns the latest revision that any cluster has of a channel. It returns "" if own has that revision.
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

// follows reports whether the revision of a is later than the revision of b. It uses git's ancestry where that is
// known. Otherwise the revision that appeared in the fleet first is the earlier revision.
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
