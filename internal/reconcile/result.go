package reconcile

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"channeld.io/channeld/internal/record"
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
	// Pending objects are deleted once the source has kept still.
	Pending     Action = "pending"
	Held        Action = "held"
	Kept        Action = "kept"
	Terminating Action = "terminating"
)

// The actions that may also concern a whole addon or the channel.
const (
	Failed Action = "failed"
	// Unready comes beside an object's other outcome.
	Unready Action = "unready"
	Notice  Action = "notice"
)

// Actions lists every action: first the changes, then the rest by urgency.
var Actions = []Action{
	Created, Adopted, Updated, Repaired, Recreated, Deleted, Released,
	Failed, Held, Waiting, Terminating, Pending, Unready, Suspended, Kept, Notice, Unchanged,
}

// Changes reports whether the action is a write to the object.
func (a Action) Changes() bool {
	return slices.Index(Actions, a) < slices.Index(Actions, Failed)
}

// Outcome is one line of a Result.
type Outcome struct {
	// Addon is the addon's name. It and Object are empty where more is concerned.
	Addon  string
	Object manifest.ID
	Action Action
	Reason string
	// Place is where a declared object is written.
	Place manifest.Position
	// Diff is set by Preview.
	Diff string
	// Known is set if the pass before had the same outcome.
	Known bool
}

// String gives the place, the object and the reason, as far as there are any.
func (o Outcome) String() string {
	if o.Object.Name == "" {
		return o.Reason
	}
	text := o.Object.String()
	switch {
	case o.Action == Failed && o.Place.File != "":
		return o.Place.String() + ": " + text + ": " + o.Reason
	case o.Reason != "":
		return text + " " + o.Reason
	}
	return text
}

// Result is all that a pass did and found. Logs, Events, metrics, the status and
// the exit code derive from it.
type Result struct {
	Revision string
	Outcomes []Outcome
	// Phases holds the state of each addon, by name.
	Phases map[string]record.Phase
	// Hold, if set, is what `prune approve` takes to release the braked deletes.
	Hold string
	// Err is set if the pass could not be finished.
	Err error
	// Full is set for a full pass.
	Full bool

	// Next is when another pass is due even if nothing changes.
	Next time.Time
	Outlook
}

// Outlook says what more passes could bring about.
type Outlook struct {
	// Again means that this pass has cleared the way for something.
	Again bool
	// Transient means that something failed in a way that may pass in a moment.
	Transient bool
	// Unserved means that a kind is missing, which an operator may yet install.
	Unserved bool
	// Hopeless means that something has failed that takes a person to mend.
	Hopeless bool
	// Gated means that something waits for an addon to be healthy, or for the prune delay.
	Gated bool
	// Finishing means that something waits for a deleted object to be gone.
	Finishing bool
}

// Count returns how many outcomes have one of the actions.
func (r *Result) Count(actions ...Action) int {
	count := 0
	for i := range r.Outcomes {
		if slices.Contains(actions, r.Outcomes[i].Action) {
			count++
		}
	}
	return count
}

func (r *Result) wakeAt(at time.Time) {
	if !at.IsZero() && (r.Next.IsZero() || at.Before(r.Next)) {
		r.Next = at
	}
}

// Summary counts the outcomes: "2 created, 1 held, 14 unchanged".
func (r *Result) Summary() string {
	var counts []string
	for _, action := range Actions {
		if count := r.Count(action); count > 0 && action != Notice {
			counts = append(counts, strconv.Itoa(count)+" "+string(action))
		}
	}
	return cmp.Or(strings.Join(counts, ", "), "nothing to do")
}
