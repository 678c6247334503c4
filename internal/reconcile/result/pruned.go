package result

import (
	"slices"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Pruned is how the objects stand that are no longer declared.
type Pruned struct {
	// Changes are what this prune has done, and Standing the other outcomes, by
	// their addon's label. It has an entry for each addon with either.
	Changes  []Outcome
	Standing map[string][]Outcome
	Hold     string

	Outlook Outlook
	Next    Next
}

// Note adds an outcome for the addon with a label.
func (p *Pruned) Note(state *record.State, label string, outcome Outcome) {
	outcome.Addon = state.NameOf(label)
	if p.Standing == nil {
		p.Standing = map[string][]Outcome{}
	}
	standing := p.Standing[label]
	if outcome.Action.Changes() {
		p.Changes = append(p.Changes, outcome)
	} else {
		standing = append(standing, outcome)
	}
	p.Standing[label] = standing
}

// Pause is why the deletes that are due have not been made.
type Pause struct {
	Action Action
	Reason string
}

var actionOf = map[pruner.Decision]Action{
	pruner.Deletable:   Deleted,
	pruner.Deleted:     Deleted,
	pruner.Releasable:  Released,
	pruner.Released:    Released,
	pruner.Kept:        Kept,
	pruner.Held:        Held,
	pruner.Deferred:    Held,
	pruner.Terminating: Terminating,
	pruner.Failed:      Failed,
}

// OfDecision turns verdicts into outcomes. What is still due counts as done, as in
// a dry run, unless there is a pause. current returns an object of the channel as it now is.
func OfDecision(d brakes.Decision, pause Pause, state *record.State, current func(manifest.ID) *live.Object) Pruned {
	pruned := Pruned{Hold: d.Held().ID()}
	for _, v := range d.Verdicts {
		marked := v.Marks().Channel != ""
		if v.Decision == pruner.Kept && !worthNaming(v, current) {
			continue
		}
		hold := d.Braked[v.UID]
		outcome := Outcome{Object: v.ID, Action: actionOf[v.Decision], Reason: v.Reason, Brake: hold.Brake, Cause: v.Cause}
		switch {
		case v.Decision.Due() && pause.Reason != "":
			outcome.Action, outcome.Reason = pause.Action, pause.Reason
		case v.Decision == pruner.Terminating && current(v.ID) != nil:
			outcome.Reason = current(v.ID).TerminatingReason()
		case v.Decision == pruner.Deferred:
			outcome.Brake = brakes.Operator
			pruned.Outlook |= OutlookOf(plan.NeedsDeletion)
		case v.Decision == pruner.Failed:
			pruned.Outlook |= OutlookOf(plan.BlockerOf(v.Err))
		case d.Pending.Has(v.UID):
			outcome.Action = Pending
		case hold.Passes:
			outcome.Action, outcome.Brake = Pending, ""
			pruned.Outlook |= OutlookOf(plan.NeedsAnswer)
		case hold.Waits:
			pruned.Outlook |= OutlookOf(plan.NeedsDependency)
		}
		pruned.Note(state, v.Addon(), outcome)
		if object := current(v.ID); v.Decision == pruner.Deleted && object != nil && object.UID == v.UID {
			pruned.Note(state, v.Addon(), Outcome{Object: v.ID, Action: Terminating, Reason: object.TerminatingReason()})
		}
		// Watches report on the channel's own objects, but not on what holds them.
		unwatched := !marked && !outcome.Action.Changes() && outcome.Action != Kept
		pruned.Next.Retry = pruned.Next.Retry || unwatched || hold.Retry || v.Decision == pruner.Failed || v.RestsOnOthers()
	}
	return pruned
}

// worthNaming is false for most of what a wide selector matches, which is none of
// our business, and for the objects of another channel.
func worthNaming(v pruner.Verdict, current func(manifest.ID) *live.Object) bool {
	switch {
	case v.Reason == pruner.ReasonDeclared:
		return false
	case v.Marks().Channel == "":
		return pruner.KeepMarker(v.Object) != ""
	}
	return current(v.ID) != nil
}

// DeclaresNothing reports whether a source has no objects, and nothing else to be
// said of it. That is a failure: it is most likely the wrong path.
func DeclaresNothing(desired *plan.Desired, pruned Pruned) bool {
	if len(desired.Manifests) > 0 {
		return false
	}
	for _, outcomes := range pruned.Standing {
		if Count(outcomes, Failed, Held, Pending, Terminating) > 0 {
			return false
		}
	}
	return !slices.ContainsFunc(desired.Channel.Addons, func(addon *channel.Addon) bool { return addon.Err != nil || addon.Skipped != "" })
}
