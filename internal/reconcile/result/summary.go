package result

import (
	"slices"

	"channeld.io/channeld/internal/base/phrase"
	"channeld.io/channeld/internal/reconcile/plan"
)

// Findings are what a part of an addon's worker has to say about the addon.
type Findings struct {
	// Outcomes has only the outcomes that last, and no changes.
	Outcomes []Outcome
	Outlook  Outlook
	Next     Next
}

// Summary is the state of one addon's declared objects. It never changes once the addon's worker has published it.
type Summary struct {
	Findings
	// Addon is nil if the source has no addon with the label.
	Addon    *plan.Addon
	Override plan.Override
	// Unknown is set if the addon could not be planned, because its live objects are not known yet.
	Unknown    bool
	AsDeclared int
	// Outstanding are the steps of the objects that keep the addon from being wholly applied.
	Outstanding []plan.Step
	// Unhealthy names the first object that is applied and not healthy.
	Unhealthy string
	// Withheld is set if some of the addon's objects wait in a suspended addon.
	Withheld bool
	// FollowUpFailed is set if the update of the kOps annotation or of the marks on the nodes has failed.
	FollowUpFailed bool
	// Unanswered counts the objects that wait for the answer to a request.
	Unanswered int
}

// Summarize sums up the last plan of a worker's turn. followUp is the error from updating the kOps annotation and the
// marks on the nodes.
func Summarize(p plan.Plan, followUp error) Summary {
	s := Summary{Addon: p.Addon, Override: p.Override}
	switch {
	case p.Addon == nil:
		return s
	case p.Addon.NotYetLoaded():
		s.Outcomes = []Outcome{{Addon: p.Addon.Name, Action: Waiting, Reason: p.Addon.Err.Error()}}
	case p.Addon.Err != nil:
		s.Outcomes = Failures(p.Addon.Name, p.Addon.Err)
		s.Outlook = OutlookOf(plan.NeedsPerson)
	case p.Addon.Skipped != "":
		reason := "addon " + p.Addon.Name + " is skipped: it " + p.Addon.Skipped
		s.Outcomes = []Outcome{{Addon: p.Addon.Name, Action: Notice, Reason: reason}}
	case followUp != nil:
		s.Outcomes = Failures(p.Addon.Name, followUp)
		s.Outlook = OutlookOf(plan.BlockerOf(followUp))
		s.Next.Retry, s.FollowUpFailed = true, true
	}
	for _, reason := range p.Addon.Unreachable {
		reason += "; its last good copy stands in"
		s.Outcomes = append(s.Outcomes, Outcome{Addon: p.Addon.Name, Action: Failed, Reason: reason})
	}
	for _, step := range p.Steps {
		s.add(step)
	}
	// A large addon can have thousands of applies under way. One outcome stands for all of them, so that they do not fill
	// the log and the record.
	if at := slices.IndexFunc(p.Steps, isUnanswered); at >= 0 {
		first := outcomeOf(p.Steps[at], Waiting, p.Steps[at].Reason)
		if s.Unanswered > 1 {
			first.Reason += " (" + phrase.AndMore(s.Unanswered-1) + ")"
		}
		s.Outcomes = append(s.Outcomes, first)
	}
	return s
}

func isUnanswered(step plan.Step) bool { return step.Blocker == plan.NeedsAnswer }

// UnknownSummary is the summary of an addon that cannot be planned yet, for a reason that ends by itself.
func UnknownSummary(addon *plan.Addon, name, reason string) Summary {
	s := Summary{Addon: addon, Unknown: true}
	s.Outcomes = []Outcome{{Addon: name, Action: Waiting, Reason: "addon " + name + " " + reason}}
	s.Outlook = OutlookOf(plan.NeedsAnswer)
	return s
}

// Include adds more findings to the summary.
func (s *Summary) Include(more Findings) {
	s.Outcomes = append(s.Outcomes, more.Outcomes...)
	s.Outlook |= more.Outlook
	// While something waits to be tried again, another turn at once would only fail again.
	more.Next.Now = more.Next.Now && !s.Next.Retry
	s.Next = s.Next.And(more.Next)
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
		// An object without the channel's label is not watched, so only a retry notices when it is resumed.
		s.Next.Retry = s.Next.Retry || step.Live != nil && step.Live.Marks().Channel == ""
	case plan.Wait:
		if isUnanswered(step) {
			s.Unanswered++
		} else {
			note(Waiting, step.Reason)
		}
		s.wait(step)
	case plan.Fail:
		note(Failed, step.Reason)
		s.wait(step)
	default: // The object has changed since the applies, or the applies have removed what it waited for.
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
	// A terminating object may lack the channel's label, and then no watch reports when it is gone.
	retry := step.Intent == plan.Fail && step.Object.Err == nil || step.Blocker == plan.NeedsDeletion
	s.Next = s.Next.And(Next{At: step.Until, Retry: retry})
}

func outcomeOf(step plan.Step, action Action, reason string) Outcome {
	object := step.Object
	return Outcome{
		Addon:  object.Addon.Name,
		Object: object.ID,
		Place:  object.Position,
		Action: action,
		Reason: reason,
		Hook:   object.Hook != nil,
	}
}
