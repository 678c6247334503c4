package reconcile

import (
	"cmp"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// noteHistory tells the record's history of a pass over some addons. It needs the lock.
func (m *memory) noteHistory(outcomes []result.Outcome, labels sets.Set[string], in *plan.Input) {
	changes := map[string][]result.Outcome{}
	for _, o := range outcomes {
		if o.Action.Changes() && o.Action != result.Repaired && o.Addon != "" {
			changes[o.Addon] = append(changes[o.Addon], o)
		}
	}
	names := sets.KeySet(changes)
	for label := range labels {
		names.Insert(m.now.state.NameOf(label))
	}
	var happened []result.Happened
	for _, name := range sets.List(names) {
		happened = append(happened, m.happenedTo(name, changes[name], in)...)
	}
	m.noteHappened(in.Now, happened...)
}

func (m *memory) happenedTo(name string, changes []result.Outcome, in *plan.Input) (happened []result.Happened) {
	label := manifest.LabelValue(name)
	addon := in.Desired.Addons[label]
	h := result.Happened{Name: name, Changes: changes, State: cmp.Or(m.now.state.Addons[label], &record.Addon{}).Phase, Cause: m.ledger[label].Cause()}
	standIn, standsIn := in.Desired.StandIns[label]
	if standIn.Back != nil {
		happened = []result.Happened{{Name: name, Content: in.RollbackOf(label).Latest().Content, Earlier: true, State: record.RolledBack, Cause: standIn.Back.Cause}}
	}
	switch {
	case addon == nil:
		h.Content = result.LeftContent
	case addon.NotYetLoaded() || standsIn && (standIn.Err == nil || errors.Is(standIn.Err, plan.ErrUnread)):
		return happened
	case addon.Err != nil || standsIn:
		h.Content, h.State, h.Changes = result.BrokenContent, record.Failed, nil
	default:
		h.Content = addon.Content
	}
	if memory := m.addons[label]; memory != nil {
		h.News, h.Certain = memory.inHistory != h.Content, memory.inHistory != ""
		memory.inHistory = h.Content
	}
	return append(happened, h)
}

func (m *memory) noteHappened(now time.Time, happened ...result.Happened) {
	m.now.state.History = result.NextHistory(m.now.state.History, m.now.revision.ID, happened, now)
}
