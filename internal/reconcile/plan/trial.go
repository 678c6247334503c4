package plan

import (
	"cmp"
	"slices"
	"time"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

// StandIn is a kept content that takes the place of an addon of the source.
type StandIn struct {
	// Back is nil for a content on trial, which stands in only while its source cannot be read.
	Back *record.Back
	// Err is what is wrong with the source's addon, if anything.
	Err error
}

// TrialNote is what is remembered of an addon that asks for rollback.
type TrialNote struct {
	// Content is the one that the rest is about.
	Content string
	// Checking is set during its dry run, and Invalid holds what that has refused, or could not look at.
	Checking bool
	Invalid  map[manifest.ID]Failure
	// Undecided is set while it is neither healthy nor known to be bad.
	Undecided bool
	// Alone is set if it is bad, and has no good content to go back to.
	Alone bool
	// Stuck says why it is bad and not rolled back.
	Stuck string
	// Next is when to look at it again.
	Next time.Time
}

// RollbackAfter returns how long an addon's content takes to be good, or zero if it is never
// rolled back. If nobody asks any more, what the good content had still holds for the next
// one, since a bad commit may have lost the setting too. r may be nil.
func RollbackAfter(addon *channel.Addon, byDefault time.Duration, r *record.Rollback) (after time.Duration, asked bool) {
	if addon.Rollback.After != nil || byDefault > 0 || r == nil || len(r.Good) == 0 {
		return *cmp.Or(addon.Rollback.After, &byDefault), true
	}
	return r.After, false
}

// RollbackOf returns nil for an addon that has none.
func (in *Input) RollbackOf(label string) *record.Rollback {
	return cmp.Or(in.State.Addons[label], &record.Addon{}).Rollback
}

// Unchecked reports whether an addon has a new content that must be dry-run, and kept, before any of it is applied.
func (in *Input) Unchecked(label string) bool {
	addon := in.Desired.Addons[label]
	if !in.Writes || addon == nil {
		return false
	}
	after, _ := RollbackAfter(addon.Addon, in.RollbackAfter, in.RollbackOf(label))
	_, standsIn := in.Desired.StandIns[label]
	return after > 0 && !standsIn && !in.Desired.Frozen(label, in.Controls, in.Now) && in.RollbackOf(label).Latest().Content != addon.Content
}

// noteOn returns the zero value unless the note is about the addon as it now is.
func (in *Input) noteOn(addon *Addon) TrialNote {
	if addon != nil && in.Trials[addon.Label].Content == addon.Content {
		return in.Trials[addon.Label]
	}
	return TrialNote{}
}

// awaitCheck makes all of an addon's changes wait, in place, and returns the plan with
// them as Unchecked if it is time for the dry run.
func (p planner) awaitCheck(made Plan) Plan {
	waiting, blocked := p.blocker(made.Addon)
	isUnknown := func(s Step) bool { return s.Blocker == NeedsAnswer || s.Blocker == NeedsRetry && s.Failure == nil }
	made.CheckDue = !blocked && !p.in.Trials[made.Label].Checking && !slices.ContainsFunc(made.Steps, isUnknown)
	switch {
	case blocked:
	case len(made.Trial.Invalid) > 0:
		waiting = Step{Reason: "is not applied while another change of its addon fails its dry run", Blocker: NeedsPerson}
	default:
		waiting = Step{Reason: "waits for a dry run of its addon's changes", Blocker: NeedsAnswer}
	}
	for i, s := range made.Steps {
		if !s.isChange() {
			continue
		}
		made.Unchecked = append(made.Unchecked, s)
		made.Steps[i] = s.waitingLike(waiting)
		if failure, invalid := made.Trial.Invalid[s.Object.ID]; invalid {
			made.Steps[i] = s.blocked(failure.Blocker, failure.Reason)
		}
	}
	return made
}

// OfTrial returns the plan by which a content on trial is judged. If its successor is
// invalid, and so will not come, that is one of the objects as the cluster has them.
func (p Plan) OfTrial() Plan {
	if len(p.Trial.Invalid) == 0 {
		return p
	}
	var steps []Step
	for _, s := range p.Steps {
		if s.Live != nil && s.Live.Unready != "" && s.Object.Hook == nil {
			steps = append(steps, Step{Object: s.Object, Live: s.Live, Unready: "is not ready: " + s.Live.Unready, Degraded: s.Live.Failed})
		}
	}
	p.Steps = steps
	return p
}
