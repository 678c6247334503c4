package result

import (
	"cmp"
	"slices"
	"time"

	"channeld.io/channeld/internal/record"
)

// maxCause is how much of a problem's text the history keeps.
const maxCause = 200

// These values take the place of the content digest for an addon that has no content.
const (
	LeftContent   = "left"
	BrokenContent = "broken"
)

// shortContent is how much of a content's digest the history keeps.
const shortContent = 8

// Happened is what one pass adds to the history of an addon.
type Happened struct {
	Name, Content string
	// News is set the first time that this process reports the content. Certain is set if the content is also known to
	// differ from the previous content.
	News, Certain bool
	// Earlier is set for a content that the source may no longer have.
	Earlier bool
	// Changes are the changes that the revision has caused. Repairs and rollbacks are left out.
	Changes []Outcome
	// State is empty for an addon that is gone.
	State record.Phase
	Cause string
}

// NextHistory returns the history, the latest revision first, with what has happened at a revision added. It does not
// change its arguments.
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

// mentionOf returns the indexes of the revision and of the addon's entry that have this content, or -1 for both.
// Unless h.Earlier is set, only the addon's latest entry can match.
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

// withMention adds an entry for an addon to the latest revision. If the revision is full, one entry is dropped.
func withMention(history []record.Revision, revision string, h Happened, now time.Time) []record.Revision {
	if len(history) == 0 || history[0].ID != revision {
		added := record.Revision{ID: revision, Time: now.UTC().Truncate(time.Second)}
		history = slices.Insert(history[:min(len(history), record.MaxRevisions-1)], 0, added)
	}
	latest := &history[0]
	change := record.AddonChange{Name: h.Name, Content: h.Content, State: h.State}
	latest.Addons = append(slices.Clone(latest.Addons), change)
	if len(latest.Addons) > record.MaxAddonsPerRevision {
		// The addons in a bad phase are the last to be dropped.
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
	case h.State == record.Suspended || h.State == record.Waiting && change.State != "":
	// The entry keeps its phase, because a suspension or a wait does not say how the change has ended.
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
		name := o.Object.String()
		if len(change.Objects) < record.MaxObjectsPerAddon && !slices.Contains(change.Objects, name) {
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
