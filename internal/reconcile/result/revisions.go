package result

import (
	"cmp"
	"slices"
	"time"

	"channeld.io/channeld/internal/record"
)

// maxCause is how much of a problem's text the history keeps.
const maxCause = 200

// The contents of an addon that has none.
const (
	LeftContent   = "left"
	BrokenContent = "broken"
)

// shortContent is how much of a content's digest the history keeps.
const shortContent = 8

// Happened is what one pass has to tell the history of an addon.
type Happened struct {
	Name, Content string
	// News is set the first time that a process tells of the content, and Certain if it is
	// also known to differ from the one before.
	News, Certain bool
	// Earlier is set for a content that the source may no longer have.
	Earlier bool
	// Changes are those that the revision has brought about: no repairs, and no rollback.
	Changes []Outcome
	// State is empty for an addon that is gone.
	State record.Phase
	Cause string
}

// NextHistory returns the history, the latest revision first, with what has happened at
// one. It changes nothing in place.
func NextHistory(history []record.Revision, revision string, happened []Happened, now time.Time) []record.Revision {
	history = slices.Clone(history)
	for _, h := range happened {
		h.Content = h.Content[:min(len(h.Content), shortContent)]
		at, index := mentionOf(history, h)
		worthMention := len(h.Changes) > 0 || h.News && (h.Certain || h.State == record.Failed)
		if at < 0 && !h.Earlier && worthMention {
			history = withMention(history, revision, h, now)
			at, index = mentionOf(history, h)
		}
		if at >= 0 {
			history[at].Addons = slices.Clone(history[at].Addons)
			history[at].Addons[index] = withHappened(history[at].Addons[index], h)
		}
	}
	return history
}

// mentionOf returns -1 unless the addon was last mentioned with this content.
func mentionOf(history []record.Revision, h Happened) (at, index int) {
	for at, revision := range history {
		for index, change := range slices.Backward(revision.Addons) {
			if change.Name == h.Name && change.Content == h.Content {
				return at, index
			} else if change.Name == h.Name && !h.Earlier {
				return -1, -1
			}
		}
	}
	return -1, -1
}

// withMention makes room for an addon in the latest revision, if it can.
func withMention(history []record.Revision, revision string, h Happened, now time.Time) []record.Revision {
	if len(history) == 0 || history[0].ID != revision {
		history = slices.Insert(history[:min(len(history), record.MaxRevisions-1)], 0, record.Revision{ID: revision, Time: now.UTC().Truncate(time.Second)})
	}
	latest := &history[0]
	latest.Addons = append(slices.Clone(latest.Addons), record.AddonChange{Name: h.Name, Content: h.Content, State: h.State})
	if len(latest.Addons) > record.MaxAddonsPerRevision {
		// What has ended badly is the last to go.
		slices.SortStableFunc(latest.Addons, func(a, b record.AddonChange) int { return rank(a.State) - rank(b.State) })
		latest.Addons = latest.Addons[:record.MaxAddonsPerRevision]
		if h.News {
			latest.Omitted++
		}
	}
	return history
}

func rank(state record.Phase) int {
	if state.IsBad() {
		return 0
	}
	return 1
}

func withHappened(change record.AddonChange, h Happened) record.AddonChange {
	const retried = "it has been rolled back, and tried again"
	switch {
	case h.State.IsBad():
		change.State, change.Cause = h.State, record.Shorten(h.Cause, maxCause)
	// Those are no outcomes of a change.
	case h.State == record.Suspended || h.State == record.Waiting && change.State != "":
	case change.State == record.RolledBack || change.Cause == retried:
		change.State, change.Cause = h.State, retried
	default:
		change.State, change.Cause = cmp.Or(h.State, record.Gone), ""
	}
	for _, o := range h.Changes {
		switch o.Action {
		case Created:
			change.Created++
		case Deleted, Released:
			change.Deleted++
		default:
			change.Updated++
		}
		if name := o.Object.String(); len(change.Objects) < record.MaxObjectsPerAddon && !slices.Contains(change.Objects, name) {
			change.Objects = append(slices.Clip(change.Objects), name)
		}
	}
	return change
}

// Cause returns the most serious of an addon's problems, or "".
func (e Entry) Cause() string {
	if len(e.problems) == 0 {
		return ""
	}
	return e.problems[0].Reason
}
