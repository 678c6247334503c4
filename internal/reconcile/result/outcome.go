// Package result sums a pass up: what it did about each object, the state that
// each addon is in, and the next record. Logs, Events, metrics, the status and the
// exit code all derive from it. It makes no request and reads no clock.
package result

import (
	"cmp"
	"slices"

	"channeld.io/channeld/internal/base/errlist"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/pkg/manifest"
)

// Action is what a pass did about an object, or why it did nothing.
type Action string

// The actions for declared objects.
const (
	Unchanged Action = "unchanged"
	Created   Action = "created"
	Adopted   Action = "adopted"
	Updated   Action = "updated"
	Repaired  Action = "repaired"
	Recreated Action = "recreated"
	// Waiting objects will be applied without anybody's help.
	Waiting   Action = "waiting"
	Suspended Action = "suspended"
)

// The actions for objects that are no longer declared.
const (
	Deleted Action = "deleted"
	// Released objects have lost channeld's marks and are otherwise as they were.
	Released Action = "released"
	// Pending objects are deleted once the source has stopped changing.
	Pending     Action = "pending"
	Held        Action = "held"
	Kept        Action = "kept"
	Terminating Action = "terminating"
)

// The actions that may also concern a whole addon or the channel.
const (
	Failed Action = "failed"
	// Degraded and Unready are reported in addition to an object's other outcome.
	Degraded Action = "degraded"
	Unready  Action = "unready"
	Notice   Action = "notice"
	// RolledBack is reported for an addon for as long as the addon is rolled back.
	RolledBack Action = "rolled-back"
)

// Actions lists every action: first the changes, then the rest by urgency.
var Actions = []Action{
	Created, Adopted, Updated, Repaired, Recreated, Deleted, Released,
	Failed, RolledBack, Degraded, Held, Waiting, Terminating, Pending, Unready, Suspended, Kept, Notice, Unchanged,
}

// Compare orders actions as Actions does.
func (a Action) Compare(other Action) int {
	return slices.Index(Actions, a) - slices.Index(Actions, other)
}

// Changes reports whether the action is a write to the object.
func (a Action) Changes() bool { return a.Compare(Failed) < 0 }

// Applies reports whether the action is a write that leaves the object as declared.
func (a Action) Applies() bool { return a.Compare(Deleted) < 0 }

// Outcome is one line of a Result.
type Outcome struct {
	// Addon is the addon's name. Object is empty if the outcome concerns a whole addon. Addon is empty too if the outcome
	// concerns the channel.
	Addon  string
	Object manifest.ID
	Action Action
	Reason string
	// Place is the position of a declared object in the source.
	Place manifest.Position
	// Brake or Cause says what holds a delete; see pruner.Verdict.Cause.
	Brake brakes.Name
	Cause manifest.ID
	// Diff is set by a dry run.
	Diff string
	// Hook is set if the object is a chart's hook.
	Hook bool
	// Suspended is set by a dry run for what happens only once the addon is resumed.
	Suspended bool
	// Known is set if an earlier pass has reported the same outcome.
	Known bool
}

// String returns the place, the object and the reason. It leaves out the parts that are empty.
func (o Outcome) String() string {
	if o.Suspended {
		o.Suspended = false
		return o.String() + " (once its addon is resumed)"
	}
	text := o.Object.String()
	switch {
	case o.Object.Name == "":
		return o.Reason
	case o.Action == Failed && o.Place.File != "":
		return o.Place.String() + ": " + text + ": " + o.Reason
	case o.Brake != "":
		return text + " " + o.Reason + " (brake " + string(o.Brake) + ")"
	case o.Reason != "":
		return text + " " + o.Reason
	}
	return text
}

// Sort orders outcomes by action, addon and object.
func Sort(outcomes []Outcome) {
	slices.SortStableFunc(outcomes, func(a, b Outcome) int {
		return cmp.Or(
			a.Action.Compare(b.Action),
			cmp.Compare(a.Addon, b.Addon),
			a.Object.Compare(b.Object),
			cmp.Compare(a.Reason, b.Reason),
		)
	})
}

// Count returns how many outcomes have one of the actions.
func Count(outcomes []Outcome, actions ...Action) (count int) {
	for i := range outcomes {
		if slices.Contains(actions, outcomes[i].Action) {
			count++
		}
	}
	return count
}

// FailedHooks counts the hooks whose failure has left an install or an upgrade unfinished.
func FailedHooks(outcomes []Outcome) (count int) {
	for i := range outcomes {
		if outcomes[i].Hook && outcomes[i].Action == Degraded {
			count++
		}
	}
	return count
}

// Failures returns an outcome for each of the errors in err. addon is empty for errors of the whole channel.
func Failures(addon string, err error) []Outcome {
	var outcomes []Outcome
	for _, leaf := range errlist.Split(err) {
		outcomes = append(outcomes, Outcome{Addon: addon, Action: Failed, Reason: leaf.Error()})
	}
	return outcomes
}

// Notices returns an outcome for each text about the channel.
func Notices(texts ...string) []Outcome {
	var outcomes []Outcome
	for _, text := range texts {
		outcomes = append(outcomes, Outcome{Action: Notice, Reason: text})
	}
	return outcomes
}
