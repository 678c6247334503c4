package result

import (
	"errors"
	"fmt"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/pkg/channel/spec"
)

// Summary is how one addon's declared objects stand.
type Summary struct {
	// Addon is nil if the source has none with the label.
	Addon *plan.Addon
	// Outcomes has those that last: no changes.
	Outcomes   []Outcome
	AsDeclared int
	// Outstanding are the steps of the objects that keep it from being wholly applied.
	Outstanding []plan.Step
	// Unhealthy names the first object that is applied and not healthy.
	Unhealthy string
	Obstacle  plan.Obstacle
	// Withheld is set if some of its objects wait in a suspended addon.
	Withheld bool
	// Gated is set if some of its changes wait for another addon.
	Gated bool
	// Writing is set while one of its applies is under way.
	Writing bool

	StandIn plan.StandIn
	// DueHooks are the phases whose turn it is.
	DueHooks []plan.HookPhase
	Outlook  Outlook
	Next     Next
}

// Summarize reads a plan that was made after the applies. followUp is the error of
// what comes after them, if that has failed.
func Summarize(p plan.Plan, followUp error) Summary {
	s := Summary{Addon: p.Addon, Obstacle: p.Obstacle()}
	switch {
	case p.Addon == nil:
		return s
	case p.Addon.NotYetLoaded():
		s.Outcomes = []Outcome{{Addon: p.Addon.Name, Action: Waiting, Reason: p.Addon.Err.Error()}}
	case p.Addon.Err != nil:
		s.Outcomes = Failures(p.Addon.Name, p.Addon.Err)
		s.Outlook = OutlookOf(plan.NeedsPerson)
	case p.Addon.Skipped != "":
		s.Outcomes = []Outcome{{Addon: p.Addon.Name, Action: Notice, Reason: "addon " + p.Addon.Name + " is skipped: it " + p.Addon.Skipped}}
	case followUp != nil:
		s.Outcomes = Failures(p.Addon.Name, followUp)
		s.Outlook = OutlookOf(plan.BlockerOf(followUp))
		s.Next.Retry = true
	}
	for _, reason := range p.Addon.Unreachable {
		s.Outcomes = append(s.Outcomes, Outcome{Addon: p.Addon.Name, Action: Failed, Reason: reason + "; its last good copy stands in"})
	}
	for _, step := range p.Steps {
		s.add(step)
	}
	s.addTrial(p)
	for _, release := range p.Releases {
		// A run begins in a pass's own plan, and not in the one that sums it up.
		s.Next.Now = s.Next.Now || release.Begins && !s.Next.Retry
		if len(release.Due.Hooks) > 0 && !release.Begins {
			s.DueHooks = append(s.DueHooks, release.Due)
		}
	}
	for _, notice := range p.Notices {
		s.Outcomes = append(s.Outcomes, Outcome{Addon: p.Addon.Name, Action: Notice, Reason: notice})
	}
	return s
}

func (s *Summary) addTrial(p plan.Plan) {
	note := func(action Action, format string, args ...any) {
		s.Outcomes = append(s.Outcomes, Outcome{Addon: p.Addon.Name, Action: action, Reason: "addon " + p.Addon.Name + fmt.Sprintf(format, args...)})
	}
	s.StandIn = p.StandIn
	if !errors.Is(p.StandIn.Err, plan.ErrUnread) && !errors.Is(p.StandIn.Err, spec.ErrStillLoading) {
		s.Outcomes = append(s.Outcomes, Failures(p.Addon.Name, p.StandIn.Err)...)
	}
	if back := p.StandIn.Back; back != nil {
		note(RolledBack, " is back at revision %.12s from %.12s, since %s. Fix the source, or to try it again run channeld retry %s", back.To.Revision, back.FromRevision, back.Cause, p.Label)
	}
	if p.Trial.Stuck != "" {
		note(Degraded, " is not rolled back: %s", p.Trial.Stuck)
	}
	if p.Trial.Alone {
		note(Notice, " is not rolled back: it has never had a good content under this name")
	}
	if p.Trial.Undecided {
		s.Outlook |= OutlookOf(plan.NeedsTime)
	}
	s.Next = s.Next.And(Next{At: p.Trial.Next, Now: p.CheckDue && len(p.Trial.Invalid) == 0})
}

func (s *Summary) add(step plan.Step) {
	note := func(action Action, reason string) {
		s.Outcomes = append(s.Outcomes, outcomeOf(step, action, reason))
	}
	if step.Outstanding() {
		s.Outstanding = append(s.Outstanding, step)
	}
	switch step.Intent {
	case plan.Keep, plan.Reapply:
		s.AsDeclared++
		s.Next = s.Next.And(Next{At: step.Until})
		if step.Failure != nil && step.Failure.Harmless {
			note(Notice, step.Failure.Reason)
		}
	case plan.Suspend:
		note(Suspended, step.Reason)
		// No watch tells when an object without our label is resumed.
		s.Next.Retry = s.Next.Retry || step.Live != nil && step.Live.Marks().Channel == ""
	case plan.Wait:
		note(Waiting, step.Reason)
		s.wait(step)
	case plan.Fail:
		note(Failed, step.Reason)
		s.wait(step)
	default: // it has changed since the applies, or they have cleared its way
		note(Waiting, "is about to be applied")
		s.Next.Now = true
	}
	switch {
	case step.Degraded:
		note(Degraded, step.Unready)
	case step.Unready != "":
		note(Unready, step.Unready)
	}
	if step.Unready != "" && s.Unhealthy == "" {
		s.Unhealthy = step.Object.String() + " " + step.Unready
	}
	s.Withheld = s.Withheld || step.Withheld
	if step.Unready == plan.NotEstablished {
		s.Next.Retry = true
	}
}

func (s *Summary) wait(step plan.Step) {
	s.Outlook |= OutlookOf(step.Blocker)
	s.Gated = s.Gated || step.Intent == plan.Wait && (step.Blocker == plan.NeedsDependency || step.Blocker == plan.NeedsPerson)
	s.Writing = s.Writing || step.Blocker == plan.NeedsAnswer
	// An old object may lack our label, and then no watch tells when it is gone.
	retry := step.Intent == plan.Fail && step.Object.Err == nil || step.Blocker == plan.NeedsDeletion
	s.Next = s.Next.And(Next{At: step.Until, Retry: retry})
}

func outcomeOf(step plan.Step, action Action, reason string) Outcome {
	object := step.Object
	return Outcome{Addon: object.Addon.Name, Object: object.ID, Place: object.Position, Action: action, Reason: reason, Hook: object.Hook != nil}
}
