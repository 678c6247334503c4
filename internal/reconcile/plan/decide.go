package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/manifest"
)

// decide returns the step for one object. It ignores the addon's dependencies, which gate handles afterwards.
func decide(in *Input, object *Object) Step {
	history := in.Memory[object.ID]
	s := Step{Object: object, Live: in.Live(object.ID)}
	if history.Failure != nil && history.Failure.Marks == object.Marks {
		s.Failure = history.Failure
	}
	sameVersion := s.Failure != nil && s.Failure.LiveVersion == versionOf(s.Live)
	s.Live = cmp.Or(s.Live, history.Unlabelled)
	suspension, suspended := in.Controls.Suspended(object.Marks.Addon, in.Now)
	unlisted := in.Unlisted[object.GroupKind()]
	writing := history.Write.blocks(object.Marks)

	switch {
	case suspended:
		return s.with(Suspend, "is "+suspension.String())
	case object.Err != nil:
		return s.Blocked(NeedsPerson, object.Err.Error())
	case s.Failure != nil && !s.Failure.Harmless && (writing || sameVersion && !in.Retry):
		return s.Blocked(s.Failure.Blocker, s.Failure.Reason)
	case writing:
		return s.Blocked(NeedsAnswer, "is being applied")
	case errors.Is(unlisted, live.ErrStillListing):
		return s.Blocked(NeedsAnswer, "is not known yet: "+unlisted.Error())
	case unlisted != nil:
		return s.Blocked(BlockerOf(unlisted), unlisted.Error())
	case object.Hook != nil:
		return decideHook(in, s)
	case s.Live == nil:
		s = decideAbsent(in, s, history)
	default:
		s = decidePresent(in, s, history)
	}
	if s.Intent.Writes() {
		s = checkServed(in, s)
	}
	if s.AsDeclared() {
		s = withHealth(in, s, history)
	}
	return s
}

func versionOf(object *live.Object) string {
	if object == nil {
		return ""
	}
	return object.ResourceVersion
}

func decideAbsent(in *Input, s Step, history History) Step {
	switch {
	case hasRun(in, s.Object, history):
		s.Ran = true
		return s
	case history.Applied.Hash == s.Object.Marks.Hash && !s.Object.SelfRemoving:
		return repair(in, s, history)
	}
	return s.with(Create, "")
}

func decidePresent(in *Input, s Step, history History) Step {
	current, wanted := s.Live.Marks(), s.Marks()
	ours := current.BelongTo(in.Desired.Target.Channel, in.Desired.Target.StateNamespace)
	_, leavesSuspended := in.Controls.Suspended(current.Addon, in.Now)
	ignored := s.Live.Marker(manifest.IgnoreMarkers)
	switch {
	case ours && leavesSuspended:
		s.Withheld = true
		return s.with(Suspend, "stays in addon "+in.State.NameOf(current.Addon)+" until that is resumed")
	case ignored != "":
		return s.with(Suspend, "is marked "+ignored)
	case s.Live.Terminating && hasRun(in, s.Object, history):
		s.Ran = true
		return s
	case s.Live.Terminating:
		return s.Blocked(NeedsDeletion, "is not applied yet: it "+s.Live.TerminatingReason())
	case !ours:
		return adopt(in, s, history)
	case current.Hash != wanted.Hash || current != wanted && history.Applied.UID != s.Live.UID:
		return update(in, s, history)
	case wanted.CreateOnly() || s.Object.SelfRemoving:
		return decideMarksOnly(s, current != wanted)
	case history.Applied != FingerprintOf(s.Live):
		return repair(in, s, history)
	case current != wanted:
		return s.with(Update, "has moved from "+current.File)
	case history.Write == nil && (in.Full || in.Retry && s.Failure != nil && !s.Failure.Harmless):
		return s.with(Reapply, "")
	}
	return s
}

// decideMarksOnly decides on an object whose content may drift. Only the object's marks and its channeld.io/prune
// annotation are kept current.
func decideMarksOnly(s Step, marksDiffer bool) Step {
	prune := s.Object.Annotations[manifest.PruneAnnotation]
	if marksDiffer || prune != "" && prune != s.Live.Annotations[manifest.PruneAnnotation] {
		return s.with(Update, "")
	}
	return s
}

// update returns a step that updates the object. It delays the update if the object's chart reads the object with
// lookup and renders a different result each time, because that would be an endless loop.
func update(in *Input, s Step, history History) Step {
	if history.Rewrites != nil && history.Rewrites.Next.After(in.Now) && s.Object.LookedUp() != "" {
		s.Until = history.Rewrites.Next
		const reason = "its chart reads it with lookup, and renders it otherwise each time: " +
			"make the template settle on one result"
		return s.Blocked(NeedsPerson, reason)
	}
	if current := s.Live.Marks(); current.Hash == s.Object.Marks.Hash && current.File != s.Object.Marks.File {
		return s.with(Update, "has moved from "+current.File)
	}
	return s.with(Update, "")
}

// repair returns a step that repairs the object. It delays the repair if another writer keeps changing the object.
func repair(in *Input, s Step, history History) Step {
	repairs := history.Repairs
	if !in.Full && repairs != nil && repairs.Hash == s.Object.Marks.Hash && repairs.Next.After(in.Now) {
		s.Until = repairs.Next
		const format = "keeps being %s, so its repair is put off: stop that, or name the field in %s"
		return s.Blocked(NeedsTime, fmt.Sprintf(format, Drift(s.Live), manifest.IgnoreFieldsAnnotation))
	}
	return s.with(Repair, "had been "+Drift(s.Live))
}

// Drift says who has changed or deleted an object. object is nil if it has been deleted.
func Drift(object *live.Object) string {
	if object == nil {
		return "deleted by somebody"
	}
	return "changed by " + cmp.Or(object.LastWriter, "somebody")
}

// adopt decides on an object that exists without the channel's marks.
func adopt(in *Input, s Step, history History) Step {
	if objection := Objection(s.Object, s.Live, in.Adopt); objection != "" {
		s.Contested = true
		return s.Blocked(NeedsPerson, objection)
	}
	hasOurID := otherOwner(s) == "" && s.Object.HasKey(s.Live.Annotations[manifest.IDAnnotation])
	if hasOurID || history.Applied.UID == s.Live.UID {
		return repair(in, s, history) // The object is the channel's, and somebody has removed one of its marks.
	}
	return s.with(Adopt, "")
}

// Objection says why an object without the channel's marks is not adopted, or returns "".
func Objection(object *Object, existing *live.Object, adopt bool) string {
	owner := otherOwner(Step{Object: object, Live: existing})
	switch {
	case existing.Labels[manifest.RecordLabel] != "":
		return "it holds the state of a channel: remove it from the source"
	case owner != "" && !adopt:
		return "it belongs to " + owner + ": remove it from one of them, or take it with --adopt"
	}
	return ""
}

// otherOwner names the other channel or tool that owns the live object, or returns "".
func otherOwner(s Step) string {
	marks := s.Live.Marks()
	switch marks.Channel {
	case "":
	case s.Object.Marks.Channel:
		const format = "the channel %q whose record is in namespace %s " +
			"(if this is its source, pass --state-namespace %[2]s)"
		return fmt.Sprintf(format, marks.Channel, marks.StateNamespace)
	default:
		return fmt.Sprintf("channel %q (if this is its source, pass --channel %[1]s)", marks.Channel)
	}
	if s.Object.Annotations[manifest.ApplyAnnotation] == manifest.ApplyMerge {
		return "" // A merge leaves the object with its owner.
	}
	// An ownership label or annotation does not count if channeld itself has applied it as part of the manifest.
	declared := func(key string) bool {
		return s.Live.Fields != 0 && s.Object.Annotations[key]+s.Object.Labels[key] != ""
	}
	for _, claim := range s.Live.Claims() {
		if claim.Contests && !slices.ContainsFunc(claim.Keys, declared) {
			return claim.String()
		}
	}
	return ""
}

// decideHook decides on a chart's hook. The plan never applies or repairs a hook, because the release runs it at the
// right stage. A hook that still exists is only updated when its release moves to another addon.
func decideHook(in *Input, s Step) Step {
	if s.Live != nil {
		marks, target := s.Live.Marks(), in.Desired.Target
		if marks.BelongTo(target.Channel, target.StateNamespace) && marks.Addon != s.Object.Marks.Addon {
			return s.with(Update, "has moved from addon "+in.State.NameOf(marks.Addon))
		}
	}
	return s
}
