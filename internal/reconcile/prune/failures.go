package prune

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/errlist"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// addonError is a failure to find an addon's leftovers.
type addonError struct {
	label string
	err   error
}

// noteFailures tells the brakes of the addons that may have leftovers which cannot
// be seen, and returns why not.
func (in *input) noteFailures(findErr error) (failures []addonError) {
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
func (in *input) noteUncovered(outcome *result.Pruned, candidates []pruner.Candidate, failures []addonError) {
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
			const reason = "is no longer declared, and no prune entry covers it"
			outcome.Note(in.facts.State, label, result.Outcome{Object: object.ID, Action: result.Kept, Reason: reason})
		}
	}
}
