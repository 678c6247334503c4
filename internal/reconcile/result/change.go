package result

import (
	"strings"

	"channeld.io/channeld/internal/base/phrase"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
)

// Write is the result of one apply.
type Write struct {
	// Object is the server's answer, and nil if the apply has failed.
	Object *live.Object
	// Recreated is set once the old object is deleted, even if creating the new object then fails.
	Recreated bool
	// Changed names the fields that an adoption has changed.
	Changed []string
	// Diff is set by a dry run.
	Diff string
	// Unknown is set by a dry run if the only possible differences are values that the dry run does not know.
	Unknown bool
}

// ChangeOf returns the outcome of a write. Its action is Unchanged if the write has
// changed nothing.
func ChangeOf(step plan.Step, write Write) Outcome {
	outcome := outcomeOf(step, Unchanged, "")
	outcome.Diff = write.Diff
	switch {
	case write.Object == nil && write.Recreated:
		outcome.Action, outcome.Reason = Deleted, "had a field that cannot be changed, and is to be created again"
	case write.Object == nil, write.Unknown:
	case write.Recreated:
		outcome.Action, outcome.Reason = Recreated, "had a field that cannot be changed"
	case step.Intent == plan.Create:
		outcome.Action = Created
	case step.Intent == plan.Adopt:
		outcome.Action, outcome.Reason = Adopted, adoption(write)
	case step.Intent == plan.Update:
		outcome.Action, outcome.Reason = Updated, step.Reason
	case write.Diff != "" || !sameAsBefore(step.Live, write.Object):
		outcome.Action, outcome.Reason = Repaired, "had been "+plan.Drift(step.Live)
	}
	return outcome
}

func sameAsBefore(before, after *live.Object) bool {
	return before != nil && before.UID == after.UID && before.Marks() == after.Marks() && before.Fields == after.Fields
}

func adoption(write Write) string {
	const shown = 3
	var parts []string
	if write.Object.Marks().Shared {
		parts = append(parts, "as shared with its other managers")
	}
	if len(write.Changed) > 0 {
		parts = append(parts, "with changes to "+phrase.Some(write.Changed, shown))
	}
	return strings.Join(parts, ", ")
}
