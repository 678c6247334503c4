package journal

import (
	"cmp"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// history holds, by label, the content of each addon that the record's history has last been told of.
type history map[string]string

// enter tells the record's history of a pass. Repairs are left out, because no commit caused them.
func (h history) enter(state *record.State, snapshot *env.Snapshot, ledger result.Ledger, pass Pass, now time.Time) {
	changes := map[string][]result.Outcome{}
	for _, change := range pass.Changes {
		if change.Action != result.Repaired && change.Addon != "" {
			changes[change.Addon] = append(changes[change.Addon], change)
		}
	}
	names := sets.KeySet(changes)
	for label := range pass.Labels {
		names.Insert(state.NameOf(label))
	}
	var happened []result.Happened
	for _, name := range sets.List(names) {
		result.Sort(changes[name])
		label := manifest.LabelValue(name)
		event := result.Happened{Name: name, Changes: changes[name], Cause: ledger[label].Cause()}
		event.State = cmp.Or(state.Addons[label], &record.Addon{}).Phase
		happened = append(happened, h.happenedTo(label, event, state, snapshot.Desired)...)
	}
	state.History = result.NextHistory(state.History, snapshot.Revision.ID, happened, now)
}

// happenedTo completes an event with the content that it is about. A rollback adds an event for the bad content.
func (h history) happenedTo(
	label string, event result.Happened, state *record.State, desired *plan.Desired,
) (happened []result.Happened) {
	addon := desired.Addons[label]
	override, overridden := desired.Overrides[label]
	if override.Back != nil {
		bad := state.RollbackOf(label).Latest().Content
		back := result.Happened{Name: event.Name, Content: bad, State: record.RolledBack, Cause: override.Back.Cause}
		back.Earlier = true
		happened = append(happened, back)
	}
	switch {
	case addon == nil:
		event.Content = result.LeftContent
	case addon.NotYetLoaded() || errors.Is(addon.Err, plan.ErrUnread):
		return happened
	case overridden && (override.Err == nil || errors.Is(override.Err, plan.ErrUnread)):
		return happened
	case overridden && errors.Is(override.Err, spec.ErrStillLoading):
		return happened
	case addon.Err != nil || overridden:
		event.Content, event.State, event.Changes = result.BrokenContent, record.Failed, nil
	default:
		event.Content = addon.Content
	}
	event.News, event.Certain = h[label] != event.Content, h[label] != ""
	h[label] = event.Content
	if state.Addons[label] == nil {
		delete(h, label)
	}
	return append(happened, event)
}
