package brakes

import (
	"fmt"
	"slices"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// replacement holds an object until its possible replacement exists and is healthy.
func replacement(s *situation, c pruner.Candidate) Hold {
	label := c.Addon()
	if s.Failing.Has(label) || s.Failing.Has(c.Rule.Addon) {
		return Hold{Reason: fmt.Sprintf("stays while addon %s has an error: fix that", s.State.NameOf(label))}
	}
	if s.Busy.Has(label) {
		return Hold{Reason: fmt.Sprintf("stays until addon %s has been applied", s.State.NameOf(label)), Passes: true}
	}
	if hold := s.outstandingReplacement(c); hold.Reason != "" {
		return hold
	}
	if hold := s.unhealthyReplacement(c); hold.Reason != "" {
		return hold
	}
	// While its replacement is unhealthy, the old workload does the work, and still needs its Service and its rights.
	waiting := s.waitingByAddon[label]
	if waiting.Reason != "" && !manifest.IsWorkload(c.GroupKind()) && !s.Displaced.Has(c.UID) {
		return waiting
	}
	if reason := s.Unhealthy[label]; reason != "" {
		return Hold{Reason: fmt.Sprintf("stays until addon %s is healthy: %s", s.State.NameOf(label), reason), Waits: true}
	}
	return Hold{}
}

func (s *situation) outstandingReplacement(c pruner.Candidate) Hold {
	for _, step := range s.Outstanding {
		// A renamed Service cannot be created until the old Service has given up its address.
		if step.Failure != nil && step.Failure.AddressTaken && s.Displaced.Has(c.UID) {
			continue
		}
		object := step.Object
		if object.Marks.Addon == c.Addon() {
			const format = "stays until addon %s is wholly applied: fix %s, at %s"
			return Hold{Reason: fmt.Sprintf(format, object.Addon.Name, object.ID, object.Position)}
		}
		// The same name under another kind may be the same object with its kind misspelt.
		if isMissing(step) && (object.Kind == c.Kind || object.Name == c.Name) {
			reason := fmt.Sprintf("stays until %s exists, which may be its replacement", object.ID)
			return Hold{Reason: reason, Passes: step.Blocker == plan.NeedsAnswer}
		}
	}
	return Hold{}
}

func isMissing(step plan.Step) bool {
	return step.Live == nil || step.Live.Terminating || step.Live.Marks().Channel != step.Object.Marks.Channel
}

func (s *situation) unhealthyReplacement(c pruner.Candidate) Hold {
	for _, id := range Replacements(s.Facts, c) {
		details := s.Details[id]
		shared := s.contestedBy(s.Details[c.ID], details)
		switch {
		case details.Err != nil:
			return cannotTell(details.Err)
		case details.Unready == "" && (!details.Simulated || shared == ""):
		case shared != "":
			const format = "shares %s with its replacement %s, which may not start until it is gone: approve its delete"
			return Hold{Reason: fmt.Sprintf(format, shared, id), Retry: true}
		default:
			reason := fmt.Sprintf("stays until its replacement %s is healthy: %s", id, details.Unready)
			return Hold{Reason: reason, Waits: true, Retry: true}
		}
	}
	return Hold{}
}

// waitingWorkloads finds the addons in which an old workload waits for its replacement. For each such addon, it
// returns the hold for the addon's other leftovers.
func (s *situation) waitingWorkloads() map[string]Hold {
	holds := map[string]Hold{}
	for _, c := range s.due {
		if !manifest.IsWorkload(c.GroupKind()) {
			continue
		}
		if hold := s.unhealthyReplacement(c); hold.Reason != "" {
			hold.Reason = fmt.Sprintf("stays for as long as %s, which may need it", c.ID)
			holds[c.Addon()] = hold
		}
	}
	return holds
}

// contestedBy names something that two workloads both use and only one can have.
func (s *situation) contestedBy(old, replacement Details) string {
	for _, use := range old.HostUses {
		if slices.Contains(replacement.HostUses, use) {
			return use
		}
	}
	for _, claim := range old.Claims {
		if slices.Contains(replacement.Claims, claim) && s.Details[claim].SingleNode {
			return claim.String()
		}
	}
	return ""
}

// Replacements returns the workloads that have arrived in a candidate's place and are still declared.
func Replacements(f *Facts, c pruner.Candidate) []manifest.ID {
	recorded := slices.Clone(f.State.Brakes.Replacements[record.ShortUID(c.UID)])
	return slices.DeleteFunc(recorded, func(id manifest.ID) bool { return f.Desired.Objects[id] == nil })
}
