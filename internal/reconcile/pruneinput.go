package reconcile

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/errlist"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// pruneInput is what a prune takes from memory, all as of one moment.
type pruneInput struct {
	revision *revision.Revision
	// facts lacks what takes a request to know.
	facts *brakes.Facts
	// leftovers are the channel's undeclared objects, but those of frozen addons.
	leftovers []*live.Object
	rules     []pruner.Rule
	unlisted  map[schema.GroupKind]error
	// causes are those of the guards' holds, as last reported.
	causes map[manifest.ID]manifest.ID
}

func (m *memory) hasPruneWork() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.pruned.Standing) > 0 || len(m.withLeftovers()) > 0
}

func (m *memory) withLeftovers() (labels []string) {
	for label, addon := range m.addons {
		if addon.hasLeftovers {
			labels = append(labels, label)
		}
	}
	return labels
}

// pruneInput returns false while there is no whole picture to prune by.
func (m *memory) pruneInput(seen observation) (*pruneInput, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	planning := m.input(seen.catalog)
	stillListing := func(err error) bool { return errors.Is(err, live.ErrStillListing) }
	if m.now.stale || slices.ContainsFunc(slices.Collect(maps.Values(planning.Unlisted)), stillListing) {
		return nil, false
	}
	m.noteListed(planning.Unlisted)
	m.widen(m.withLeftovers())

	in := &pruneInput{revision: m.now.revision, unlisted: planning.Unlisted, facts: m.facts(planning)}
	withLeftovers := sets.New[string]()
	for _, object := range m.leftovers() {
		if label := object.Marks().Addon; !planning.Desired.Frozen(label, planning.Controls, planning.Now) {
			in.leftovers = append(in.leftovers, object)
			withLeftovers.Insert(label)
		}
	}
	in.rules = plan.PruneRules(planning, withLeftovers)
	if len(in.rules) > 0 {
		in.causes = m.ledger.Causes()
		in.facts.Size = m.cache.Size()
		m.noteUnfinished(in.facts, planning)
	}
	return in, true
}

func (m *memory) leftovers() (leftovers []*live.Object) {
	for _, label := range m.withLeftovers() {
		leftovers = append(leftovers, m.now.desired.Leftovers(m.cache.OfAddon(label))...)
	}
	return leftovers
}

func (m *memory) facts(planning *plan.Input) *brakes.Facts {
	state := m.now.state
	return &brakes.Facts{
		Desired:        planning.Desired,
		Catalog:        planning.Catalog,
		State:          &state,
		Controls:       planning.Controls,
		Now:            planning.Now,
		SourceErr:      m.now.revision.Err,
		Limit:          m.options.PruneLimit,
		AllowMassPrune: m.options.AllowMassPrune,
		SizeBefore:     m.sizeBefore,
		Unhealthy:      map[string]string{},
		Failing:        sets.New[string](),
	}
}

// noteUnfinished tells the brakes of the addons that are not wholly applied, or not healthy.
func (m *memory) noteUnfinished(facts *brakes.Facts, planning *plan.Input) {
	for _, addon := range planning.Desired.Channel.Addons {
		summary, memory := m.currentSummary(addon.Label), m.addon(addon.Label)
		if summary == nil || memory.writers > 0 {
			summary = new(result.Summarize(plan.Make(planning, []string{addon.Label})[0], nil))
		}
		facts.Outstanding = append(facts.Outstanding, summary.Outstanding...)
		if addon.Wait {
			facts.Unhealthy[addon.Label] = summary.Unhealthy
		}
		if memory.followUpErr != nil {
			facts.Failing.Insert(addon.Label)
		}
	}
}

// addonError is a failure to find an addon's leftovers.
type addonError struct {
	label string
	err   error
}

// noteFailures tells the brakes of the addons that may have leftovers which cannot
// be seen, and returns why not.
func (in *pruneInput) noteFailures(findErr error) (failures []addonError) {
	for _, err := range errlist.Split(findErr) {
		if failure, ok := errors.AsType[*pruner.RuleError](err); ok {
			failures = append(failures, addonError{failure.Rule.Addon, err})
		}
	}
	for kind, err := range in.unlisted {
		for label, recorded := range in.facts.State.Addons {
			// An addon that declares the kind fails for that already.
			addon := in.facts.Desired.Addons[label]
			if recorded.Kinds[kind.String()] == nil || addon != nil && addon.Scope[kind] != nil {
				continue
			}
			failures = append(failures, addonError{label, err})
			first := in.facts.UnlistedResource
			if manifest.StageOf(kind) == manifest.StageCustom && (first.Empty() || kind.String() < first.String()) {
				in.facts.UnlistedResource = kind
			}
		}
	}
	for _, failure := range failures {
		in.facts.Failing.Insert(failure.label)
	}
	return failures
}

// noteUncovered adds the outcomes of what got no verdict: the failures, and the
// leftovers that no prune entry covers.
func (in *pruneInput) noteUncovered(outcome *result.Pruned, candidates []pruner.Candidate, failures []addonError) {
	reported := sets.New[string]()
	for _, failure := range failures {
		reason := fmt.Sprintf("looking for what to prune: %v", failure.err)
		if !reported.Has(failure.label + reason) {
			reported.Insert(failure.label + reason)
			outcome.Note(in.facts.State, failure.label, result.Outcome{Action: result.Failed, Reason: reason})
		}
		outcome.Outlook |= result.OutlookOf(plan.BlockerOf(failure.err))
		outcome.Next.Retry = true
	}
	covered := sets.New[types.UID]()
	for _, candidate := range candidates {
		covered.Insert(candidate.UID)
	}
	for _, object := range in.leftovers {
		if label := object.Marks().Addon; !covered.Has(object.UID) && !in.facts.Failing.Has(label) {
			outcome.Note(in.facts.State, label, result.Outcome{Object: object.ID, Action: result.Kept, Reason: "is no longer declared, and no prune entry covers it"})
		}
	}
}

// notePrune keeps the outcome of a prune, and returns the labels of the addons for
// which it differs from the last.
func (m *memory) notePrune(facts *brakes.Facts, outcome result.Pruned, aftermath brakes.Aftermath) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A revision that has arrived meanwhile has its own history, and gets its own prune.
	if m.now.desired == facts.Desired {
		aftermath.Leftovers, aftermath.AllListed = m.leftovers(), len(m.cache.Unlisted()) == 0
		for _, object := range aftermath.Leftovers {
			if facts.Desired.Frozen(object.Marks().Addon, facts.Controls, facts.Now) {
				aftermath.Frozen++
			}
		}
		latest := *facts
		latest.State = &m.now.state
		m.now.state.Brakes = brakes.AfterPrune(&latest, aftermath)
	} else if aftermath.Approved {
		m.now.state.Brakes.Peaks = nil
	}

	touched := sets.New[string]()
	for _, change := range outcome.Changes {
		touched.Insert(manifest.LabelValue(change.Addon))
	}
	for label := range sets.KeySet(outcome.Standing).Union(sets.KeySet(m.pruned.Standing)) {
		if !slices.Equal(outcome.Standing[label], m.pruned.Standing[label]) {
			touched.Insert(label)
		}
	}
	outcome.Changes = nil
	m.pruned, m.now.state.Hold = outcome, outcome.Hold
	return sets.List(touched)
}
