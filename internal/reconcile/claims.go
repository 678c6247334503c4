package reconcile

import (
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/pkg/manifest"
)

// write is a step that a pass has claimed. No other pass writes its object while
// the object's history points to this very claim.
type write struct {
	step  plan.Step
	claim *plan.Write
}

// claims are the writes of a pass.
type claims struct {
	writes []write
	// addons are the labels of those that the pass counts as a writer of.
	addons []string
}

func (c claims) and(more claims) claims {
	return claims{slices.Concat(c.writes, more.writes), slices.Concat(c.addons, more.addons)}
}

// unsure are the addons that cannot be planned until some objects have been looked up.
type unsure struct {
	labels  []string
	objects []manifest.ID
}

// claim plans some addons and claims their writes. looked is nil the first time,
// and then has the answers to what was unsure.
func (m *memory) claim(seen observation, labels []string, looked map[manifest.ID]live.Lookup) (claimed claims, open unsure) {
	m.inTurns(labels, seen.catalog, func(in *plan.Input, labels []string) {
		in.Retry, in.Full = seen.retry, seen.full
		m.seed(labels)
		m.noteLookups(labels, looked)
		for _, p := range plan.Make(in, labels) {
			unknown := m.unknownObjects(p, seen.retry)
			if looked == nil && len(unknown) > 0 {
				open.labels = append(open.labels, p.Label)
				open.objects = append(open.objects, unknown...)
				continue
			}
			m.noteReleases(p, !hasFailedLookup(unknown, looked))
			writes := m.claimSteps(p, looked)
			claimed.writes = append(claimed.writes, writes...)
			// A full pass may take minutes, and must not keep others from reporting.
			if slices.ContainsFunc(writes, func(w write) bool { return !w.claim.Reapply }) {
				m.addon(p.Label).writers++
				claimed.addons = append(claimed.addons, p.Label)
			}
		}
	})
	return claimed, open
}

// unknownObjects returns those that the cache lacks, and whose step rests on that.
func (m *memory) unknownObjects(p plan.Plan, retry bool) (ids []manifest.ID) {
	begins := slices.ContainsFunc(p.Releases, func(release plan.ReleasePlan) bool { return release.Begins })
	for _, step := range p.Steps {
		if (step.Intent.Writes() || retry && step.Live != nil || begins && step.HeldBack) && m.cache.Object(step.Object.ID) == nil {
			ids = append(ids, step.Object.ID)
		}
	}
	return ids
}

func hasFailedLookup(ids []manifest.ID, looked map[manifest.ID]live.Lookup) bool {
	return slices.ContainsFunc(ids, func(id manifest.ID) bool { return looked[id].Err != nil })
}

func (m *memory) noteLookups(labels []string, looked map[manifest.ID]live.Lookup) {
	for _, label := range labels {
		addon := m.now.desired.Addons[label]
		if addon == nil || len(looked) == 0 {
			continue
		}
		for _, object := range addon.Objects {
			found, asked := looked[object.ID]
			if !asked || found.Err != nil {
				continue
			}
			history := m.objects[object.ID]
			history.Unlabelled = found.Object
			if found.Object != nil && found.Object.Labels[manifest.ChannelLabel] == m.options.Channel {
				m.cache.Wrote(found.Object) // the watch is behind
				history.Unlabelled = nil
			}
			m.objects[object.ID] = history
		}
	}
}

func (m *memory) claimSteps(p plan.Plan, looked map[manifest.ID]live.Lookup) (writes []write) {
	for _, step := range p.Steps {
		id := step.Object.ID
		found, asked := looked[id]
		if !step.Intent.Writes() && found.Err == nil {
			continue
		}
		history, cached := m.objects[id], m.cache.Object(id)
		switch {
		case cached == nil && found.Err != nil && (step.Intent.Writes() || step.HeldBack):
			m.objects[id] = history.AfterFailure(step, failureOf(found.Err), nil)
		case !step.Intent.Writes() || cached == nil && !asked:
			// One that has vanished since the lookups is left to the next pass.
		default:
			history.Write = &plan.Write{Marks: step.Object.Marks, Reapply: step.Intent == plan.Reapply}
			m.objects[id] = history
			writes = append(writes, write{step, history.Write})
		}
	}
	return writes
}

// start returns the write as one that is under way, or false if it is no longer
// wanted: another pass has claimed the object, a revision has changed it, or its
// addon has been suspended.
func (m *memory) start(w write) (write, bool) {
	_, suspended := m.controls().Suspended(w.claim.Marks.Addon, time.Now())
	m.mu.Lock()
	defer m.mu.Unlock()
	id := w.step.Object.ID
	history, declared := m.objects[id], m.now.desired.Objects[id]
	if history.Write != w.claim {
		return w, false
	}
	started := *w.claim
	started.Started = true
	history.Write = &started
	// A reapply comes long after its plan, and must not undo what a person has asked for since.
	cached := m.cache.Object(id)
	outdated := w.claim.Reapply && (cached == nil || cached.Marker(manifest.IgnoreMarkers) != "")
	if suspended || outdated || declared == nil || declared.Marks != w.claim.Marks {
		history.Write = nil
	}
	m.objects[id] = history
	if history.Write == nil {
		return w, false
	}
	m.addon(started.Marks.Addon).underWay++
	return write{w.step, &started}, true
}

// finish takes in the answer to a write, and returns what it has changed.
func (m *memory) finish(w write, answer result.Write, err error) result.Outcome {
	if err != nil {
		answer.Object = nil
	}
	change := result.ChangeOf(w.step, answer)
	m.mu.Lock()
	defer m.mu.Unlock()
	id := w.step.Object.ID
	if w.claim.Started {
		m.addon(w.claim.Marks.Addon).underWay--
	}
	history := m.objects[id]
	switch {
	case history.Write != w.claim:
	case err != nil:
		m.objects[id] = history.AfterFailure(w.step, failureOf(err), m.cache.Object(id))
	default:
		m.objects[id] = history.AfterApply(w.step, answer.Object, change.Action == result.Repaired, time.Now())
	}
	if change.Action == result.Adopted {
		m.sizeBefore++
	}
	return change
}

func failureOf(err error) plan.Failure {
	if errors.Is(err, applier.ErrNotYet) {
		return plan.Failure{Reason: "is " + err.Error(), Blocker: plan.NeedsDeletion}
	}
	return plan.Failure{Reason: err.Error(), Blocker: plan.BlockerOf(err), AddressTaken: applier.AddressTaken(err), NoNamespace: apierrors.IsNotFound(err)}
}

// hasFailed reports whether an object's last apply has ended, and badly.
func (m *memory) hasFailed(id manifest.ID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.objects[id].Write == nil && m.objects[id].Failure != nil
}

// noteLate keeps a change for the next pass of its addon to report.
func (m *memory) noteLate(label string, change result.Outcome) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.addon(label).late = append(m.addon(label).late, change)
}
