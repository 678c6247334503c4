package reconcile

import (
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/manifest"
)

// rewordEvery is how often the record follows the wording of what is not ready
// yet, which changes at every step of a rollout.
const rewordEvery = 10 * time.Second

// summed is what a pass has summed up after its applies.
type summed struct {
	// labels leaves out the addons that another pass is still writing to.
	labels  []string
	changes []result.Outcome
	// obstaclesMoved is set if an addon may have stopped holding up others.
	obstaclesMoved bool
}

// summarize plans the pass's addons once more, now that it has applied them, and
// enters how they stand in the record. A plan made now is right whatever other
// passes have done meanwhile.
func (m *memory) summarize(seen observation, claimed claims, changes []result.Outcome) summed {
	s := summed{changes: changes}
	changed := sets.New[string]()
	for _, change := range changes {
		changed.Insert(manifest.LabelValue(change.Addon))
	}
	mine := sets.New(claimed.addons...)
	m.inTurns(seen.labels, seen.catalog, func(in *plan.Input, labels []string) {
		var free []string
		for _, label := range labels {
			addon := m.addon(label)
			if mine.Has(label) {
				addon.writers--
			}
			if addon.writers == 0 {
				free = append(free, label)
			}
			if len(addon.late) > 0 {
				changed.Insert(label)
			}
			s.changes = append(s.changes, addon.late...)
			addon.late = nil
		}
		s.labels = append(s.labels, free...)
		s.obstaclesMoved = m.sumUp(in, free, changed) || s.obstaclesMoved
	})
	if seen.whole {
		m.noteRevision(seen)
	}
	return s
}

// sumUp reports whether what any of the addons' dependents would wait for has changed.
func (m *memory) sumUp(in *plan.Input, labels []string, changed sets.Set[string]) (obstaclesMoved bool) {
	m.widen(labels)
	entries := map[string]*record.Addon{}
	for _, p := range plan.Make(in, labels) {
		addon, recorded := m.addon(p.Label), m.now.state.Addons[p.Label]
		if !in.NeedsFollowUp(p.Label) {
			addon.followUpErr = nil
		}
		m.noteReleases(p, false)
		m.dropReleases(in, p.Label)
		summary := result.Summarize(p, addon.followUpErr)
		// It has become wholly applied only since the follow-ups were made.
		summary.Next.Now = summary.Next.Now || in.NeedsFollowUp(p.Label) && addon.followUpErr == nil && len(summary.Outstanding) == 0
		obstaclesMoved = obstaclesMoved || addon.summary == nil || addon.summary.Obstacle != summary.Obstacle
		addon.summary = &summary
		if recorded == nil {
			continue
		}
		if !summary.Writing {
			m.noteJobs(in, p)
		}
		standing := m.standing(in, p.Label)
		standing.Changed = changed.Has(p.Label)
		entries[p.Label] = result.NextAddon(recorded, standing)
		m.scopeShrunk = m.scopeShrunk || !maps.EqualFunc(standing.Kinds, recorded.Kinds, slices.Equal)
	}
	m.setAddons(entries)
	return obstaclesMoved
}

func (m *memory) noteJobs(in *plan.Input, p plan.Plan) {
	m.now.state.Jobs = result.NextJobs(in, p)
	for _, step := range p.Steps {
		if history := m.objects[step.Object.ID]; history.JobStarted && step.AsDeclared() {
			history.JobStarted = false
			m.objects[step.Object.ID] = history
		}
	}
}

func (m *memory) standing(in *plan.Input, label string) result.Standing {
	own, recorded, summary := m.cache.OfAddon(label), m.now.state.Addons[label], m.addon(label).summary
	_, suspended := in.Controls.Suspended(label, in.Now)
	s := result.Standing{
		Summary:   *summary,
		Pruned:    m.pruned.Standing[label],
		Kinds:     recorded.Kinds,
		Revision:  m.now.revision.ID,
		Suspended: suspended,
		Health:    in.Health,
		Quiet:     !in.Now.Before(in.QuietAt),
		Now:       in.Now,
	}
	// An apply of an earlier revision may yet create something in any of its places.
	if m.addon(label).underWay == 0 {
		s.Kinds = result.Narrow(recorded, summary.Addon, own, in.Unlisted)
	}
	s.Digest, s.Unverified = m.objects.Digest(own, m.now.state.Jobs)
	return s
}

// noteRevision enters the revision in the record, also for the addons that it has
// not changed and that are wholly applied.
func (m *memory) noteRevision(seen observation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if seen.arrived != nil && seen.arrived != m.now.revision {
		return // the pass of a later one will
	}
	in, id := m.input(seen.catalog), m.now.revision.ID
	if m.now.state.Revision != id {
		m.now.state.Revision, m.now.state.Ancestors = id, record.ShortCommits(m.now.revision.Ancestors)
		m.now.state.RevisionSince = in.Now.UTC().Truncate(time.Millisecond)
	}
	if len(in.Desired.Objects) > 0 && (m.now.state.Form == "" || !in.Now.Before(in.QuietAt)) {
		m.now.state.Form = string(in.Desired.Channel.Form)
	}
	entries := map[string]*record.Addon{}
	for label, recorded := range m.now.state.Addons {
		summary := m.currentSummary(label)
		_, suspended := in.Controls.Suspended(label, in.Now)
		if summary != nil && recorded.Revision != id && (result.Standing{Summary: *summary, Suspended: suspended}).Applied(recorded) {
			entry := *recorded
			entry.Revision = id
			entries[label] = &entry
		}
	}
	m.setAddons(entries)
}

// currentSummary returns nil unless the addon has been summed up as it now is.
func (m *memory) currentSummary(label string) *result.Summary {
	if addon := m.addons[label]; addon != nil && addon.summary != nil && addon.summary.Addon == m.now.desired.Addons[label] {
		return addon.summary
	}
	return nil
}

// channelOutcomes returns those that concern no one addon.
func (m *memory) channelOutcomes(in *plan.Input, pruned pruned) []result.Outcome {
	c := in.Desired.Channel
	outcomes := slices.Concat(result.Notices(c.Notices...), result.Notices(m.notices...))
	if !errors.Is(m.now.revision.Err, plan.ErrUnread) { // then nobody has asked for it
		outcomes = append(outcomes, result.Failures("", m.now.revision.Err)...)
	}
	for _, invalid := range in.Controls.Invalid {
		outcomes = append(outcomes, result.Notices("pruning is paused: "+invalid)...)
	}
	if result.DeclaresNothing(in.Desired, m.pruned) && m.now.revision.Err == nil && len(pruned.changes) == 0 {
		outcomes = append(outcomes, result.Failures("", revision.ErrEmpty)...)
	}
	return append(outcomes, m.pruned.Standing[""]...)
}
