package result

import (
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/pruner"
)

// Widen returns an addon's entry for the record, with every place where the addon has an object or is about to have an
// object. The entry is saved before the applies, so channeld finds all that they create even after a crash. previous
// is nil if the record has no entry yet. addon is nil if the addon has left the source.
func Widen(previous *record.Addon, label string, addon *plan.Addon, own []*live.Object) *record.Addon {
	next := record.Addon{Name: label, Left: true, Prune: &pruner.PruneSpec{Auto: true}}
	switch {
	case previous != nil:
		next = *previous
	case addon != nil:
		next.Prune = nil
	case len(own) == 0:
		return nil
	}
	if addon != nil {
		// An uninstall that runs beside a daemon relies on Left. So Left is cleared before a returning addon is applied.
		next.Name, next.Left = addon.Name, false
	}
	if addon != nil && addon.Usable() {
		next.Prune, next.Selector, next.DependsOn = addon.Prune, addon.Selector, addon.DependsOn
	}
	next.Kinds = places(next.Scope(), addon, own)
	return orPrevious(next, previous)
}

// Narrow returns the places where an addon still has declared or live objects. It keeps the previous places of the
// kinds that cannot be listed.
func Narrow(
	previous *record.Addon, addon *plan.Addon, own []*live.Object, unlisted map[schema.GroupKind]error,
) map[string][]string {
	scope := live.Scope{}
	if len(unlisted) > 0 {
		scope = previous.Scope()
		for kind := range scope {
			if unlisted[kind] == nil {
				delete(scope, kind)
			}
		}
	}
	return places(scope, addon, own)
}

func places(scope live.Scope, addon *plan.Addon, own []*live.Object) map[string][]string {
	if addon != nil {
		scope.Merge(addon.Scope)
	}
	for _, object := range own {
		scope.Add(object.GroupKind(), object.Namespace)
	}
	if len(scope) == 0 {
		return nil
	}
	return record.KindsOf(scope)
}

// orPrevious returns previous if the entry has not changed, so that the record's encoder can reuse its encoding.
func orPrevious(next record.Addon, previous *record.Addon) *record.Addon {
	if previous != nil && reflect.DeepEqual(next, *previous) {
		return previous
	}
	return &next
}

// Covered reports whether the saved record is enough to find a step's object again after a crash. saved may be nil.
func Covered(saved *record.State, step plan.Step) bool {
	if saved == nil {
		return false
	}
	addon := saved.Addons[step.Object.Marks.Addon]
	_, knowsRelease := saved.Releases[step.Object.Release]
	return addon.Covers(step.Object.ID) && !addon.Left && (knowsRelease || step.Object.Release == "")
}

// Standing is all that an addon's entry in the record is made from.
type Standing struct {
	Summary
	// Pruned are the lasting outcomes of the addon's undeclared objects.
	Pruned []Outcome
	Kinds  map[string][]string
	// Digest and Unverified are the results of plan.Fingerprints.Digest.
	Digest     string
	Unverified []string

	Revision string
	// Stale is record.Addon.Stale.
	Stale     bool
	Suspended bool
	// Health is set if the objects' health was checked. Changed is set if the pass has applied something.
	Health, Changed bool
	// Quiet is set if the source has gone unedited for the prune delay.
	Quiet bool
	Now   time.Time
}

// Applied reports whether the cluster has all of the addon, as it is at the revision.
func (s Standing) Applied(recorded *record.Addon) bool {
	if s.Addon == nil || s.Unknown || s.Suspended || s.Withheld || s.Override != (plan.Override{}) {
		return false
	}
	isCurrent := s.Addon.Usable() && !s.Addon.Loading && len(s.Addon.Unreachable) == 0
	return isCurrent && len(s.Outstanding) == 0 && !s.Addon.NeedsFollowUp(recorded)
}

// NextAddon returns an addon's entry in the record, or nil if it has left for good.
func NextAddon(previous *record.Addon, s Standing) *record.Addon {
	if s.Addon == nil && len(s.Kinds) == 0 && !s.Suspended && Count(s.Pruned, Held, Pending, Failed, Terminating) == 0 {
		return nil
	}
	next := *previous
	next.Phase, next.Stale = phase(previous, s), s.Stale
	next.Held = Count(s.Pruned, Held)
	next.Left = s.Addon == nil
	next.Kinds = s.Kinds
	next.Digest, next.Unverified = s.Digest, s.Unverified
	switch {
	case s.Addon == nil:
		next.Objects = 0
	case s.Addon.Err == nil:
		next.Objects = len(s.Addon.Objects)
	}
	if s.Applied(previous) {
		next.Revision = s.Revision
		if next.Content != s.Addon.Content {
			next.Content, next.Changed = s.Addon.Content, s.Now.UTC().Truncate(time.Second)
		}
	}
	if back := s.Override.Back; back != nil && len(s.Outstanding) == 0 && next.Content != back.To.Content {
		next.Content, next.Changed = back.To.Content, s.Now.UTC().Truncate(time.Second)
	}
	if back := s.Override.Back; back != nil {
		next.Revision = back.To.Revision
	}
	if next.Objects > 0 && s.Addon.Usable() && (s.Quiet || next.Form == "") {
		next.Form = string(s.Addon.Form)
	}
	return orPrevious(next, previous)
}

func phase(previous *record.Addon, s Standing) record.Phase {
	conditions := record.Conditions{
		Suspended:        s.Suspended,
		ObjectsSuspended: s.Withheld || s.AsDeclared == 0 && Count(s.Outcomes, Suspended) > 0,
		RolledBack:       s.Override.Back != nil,
		Failed:           Count(s.Outcomes, Failed)+Count(s.Pruned, Failed) > 0,
		Left:             s.Addon == nil,
		Skipped:          s.Addon != nil && s.Addon.Skipped != "",
		HookFailed:       FailedHooks(s.Outcomes) > 0,
		Waiting:          Count(s.Outcomes, Waiting) > 0,
		Degraded:         Count(s.Outcomes, Degraded) > 0,
		Unready:          s.Unhealthy != "",
		HealthKnown:      s.Health,
	}
	phase := conditions.Phase()
	// A sync checks no health. If it has changed nothing, the health that a daemon last found is kept.
	wasChecked := previous.Phase == record.Ready || previous.Phase == record.Degraded
	if phase == record.Applied && wasChecked && !s.Changed && previous.Content == s.Addon.Content {
		return previous.Phase
	}
	return phase
}
