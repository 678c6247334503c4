package plan

import (
	"time"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/manifest"
)

// Intent is what a step sets out to do.
type Intent int

// The intents. Create and all intents after it are writes.
const (
	// Keep is for an object that is as declared.
	Keep Intent = iota
	Suspend
	Wait
	Fail
	Create
	Adopt
	Update
	// Repair is for an object that has drifted, or may have drifted.
	Repair
	// Reapply is for an object that seems to be as declared, in a full pass.
	Reapply
)

// Writes reports whether the intent is to apply the object.
func (i Intent) Writes() bool { return i >= Create }

// Blocker says what it takes for a step to stop waiting or failing.
type Blocker int

// The blockers.
const (
	NeedsPerson Blocker = iota + 1
	// NeedsRetry is for a failure that may pass in a moment.
	NeedsRetry
	// NeedsKind is for a kind that is missing, which an operator may yet install.
	NeedsKind
	// NeedsDeletion is for an object whose old instance is still terminating.
	NeedsDeletion
	NeedsDependency
	// NeedsTime ends at Step.Until.
	NeedsTime
	// NeedsAnswer is for a request that is under way.
	NeedsAnswer
)

// Step is the decision on one declared object.
type Step struct {
	Object *Object
	// Live is nil if the object does not exist. It is also nil if the object exists without the channel's label and has
	// not been looked up yet.
	Live    *live.Object
	Intent  Intent
	Reason  string
	Blocker Blocker
	Until   time.Time
	// Failure is how the last apply of this manifest failed, if it did.
	Failure *Failure
	// Unready says why an object that is as declared is not healthy.
	Unready string
	// Degraded is set if the object has failed for good.
	Degraded bool
	// Withheld is set if the object cannot move into this addon, because its old addon is suspended.
	Withheld bool
	// Contested is set if the object belongs to another owner. HeldBack is set if the object waits for its release.
	Contested, HeldBack bool
	// Ran is set for a self-removing Job that has been started and may be gone.
	Ran bool
}

func (s Step) with(intent Intent, reason string) Step {
	s.Intent, s.Reason = intent, reason
	return s
}

// Blocked returns the step with a blocker. The step fails or waits, depending on the blocker.
func (s Step) Blocked(blocker Blocker, reason string) Step {
	s.Intent, s.Blocker, s.Reason = Wait, blocker, reason
	if blocker == NeedsPerson || blocker == NeedsRetry || blocker == NeedsKind {
		s.Intent = Fail
	}
	return s
}

// IsChange reports whether the step brings something new from the source. A repair does not.
func (s Step) IsChange() bool { return s.Intent == Create || s.Intent == Adopt || s.Intent == Update }

// WaitingLike returns the step as one that waits for the same reason as another step.
func (s Step) WaitingLike(other Step) Step {
	s.Intent, s.Reason, s.Blocker, s.Until = Wait, other.Reason, other.Blocker, other.Until
	return s
}

// AsDeclared reports whether the cluster has the object as it is declared.
func (s Step) AsDeclared() bool { return s.Intent == Keep || s.Intent == Reapply }

// Outstanding reports whether the object keeps its addon from being wholly applied.
// A suspended object is outstanding only if it does not exist.
func (s Step) Outstanding() bool { return !s.AsDeclared() && (s.Intent != Suspend || s.Live == nil) }

// Marks returns the marks that the apply puts on the object.
func (s Step) Marks() manifest.Marks {
	marks := s.Object.Marks
	if s.Live == nil {
		return marks
	}
	current := s.Live.Marks()
	marks.Shared = current.Shared
	if marks.IsHook() && current.IsHook() {
		marks.Hash = current.Hash
	}
	// An object of format 1 has no state namespace mark. It is not rewritten only to add that mark.
	if current.Channel == marks.Channel && current.StateNamespace == "" && current.Hash == marks.Hash {
		marks.StateNamespace = ""
	}
	return marks
}
