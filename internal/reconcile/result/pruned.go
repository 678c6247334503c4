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

// Pruned is the state of the objects that are no longer declared.
type Pruned struct {
	// Changes are what this prune has done. Standing holds the other outcomes, by their addon's label. Standing has an
	// entry, which may be empty, for each addon that has any outcome.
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

// OfDecision turns verdicts into outcomes. Unless there is a pause, a delete that is still due counts as done, as it
// does in a dry run. current returns the present state of one of the channel's objects.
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
		// Watches report changes of the channel's own objects, but not of the other objects that cause a hold.
		unwatched := !marked && !outcome.Action.Changes() && outcome.Action != Kept
		pruned.Next.Retry = pruned.Next.Retry || unwatched || hold.Retry || v.Decision == pruner.Failed || v.RestsOnOthers()
	}
	return pruned
}

// worthNaming reports whether an object that is kept should be reported. A wide selector matches many objects that do
// not concern channeld. These are not reported, and neither are the objects of another channel.
func worthNaming(v pruner.Verdict, current func(manifest.ID) *live.Object) bool {
	switch {
	case v.Reason == pruner.ReasonDeclared:
		return false
	case v.Marks().Channel == "":
		return pruner.KeepMarker(v.Object) != ""
	}
	return current(v.ID) != nil
}

// DeclaresNothing reports whether a source has no objects, and there is nothing else to report about the source. That
// counts as a failure, because the path is most likely wrong.
func DeclaresNothing(desired *plan.Desired, pruned Pruned) bool {
	if len(desired.Manifests) > 0 {
		return false
	}
	for _, outcomes := range pruned.Standing {
		if Count(outcomes, Failed, Held, Pending, Terminating) > 0 {
			return false
		}
	}
	isBrokenOrSkipped := func(addon *channel.Addon) bool { return addon.Err != nil || addon.Skipped != "" }
	return !slices.ContainsFunc(desired.Channel.Addons, isBrokenOrSkipped)
}
