package release

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Decision is what a plan says about one release.
type Decision struct {
	*plan.Release
	// Entry is what the record is to say of the release. It is the zero value if the release is left alone.
	Entry record.Release
	// Begins is set if Entry has a new run.
	Begins bool
	// Due has hooks if it is their turn.
	Due Phase
}

// progress is what is known of a phase that has been started.
type progress struct {
	phase string
	// current is the hook that the phase has come to, and note says what that hook is waiting for.
	current manifest.ID
	note    string
	// failure is set if the phase has stopped at a request that failed.
	failure *plan.Failure
}

// situation is all that the decision on one release is made from.
type situation struct {
	in      *plan.Input
	made    plan.Plan
	release *plan.Release
	// progress may be about an earlier phase.
	progress progress
	// running is set while a runner has the release.
	running bool
	// regenerated is set if somebody has accepted new generated values for the release.
	regenerated bool
}

// decide makes the release's changes wait, in place, until its generated values are saved and its hooks have run.
func (s situation) decide() Decision {
	release, steps := s.release, s.steps()
	// A release is taken over whole or not at all.
	if contested := find(steps, func(step *plan.Step) bool { return step.Contested }); contested != nil {
		reason := "waits for " + contested.Object.String() + ", which has another owner"
		holdBack(steps, plan.Step{Reason: reason, Blocker: plan.NeedsPerson}, nil)
		return Decision{Release: release}
	}
	recorded := s.in.State.Releases[release.Key]
	values := find(steps, func(step *plan.Step) bool { return release.KeepsGeneratedValuesIn(step.Object) })
	if recorded.Run.Count == 0 && !s.regenerated && wouldRotate(values, steps) {
		holdBack(steps, plan.Step{Reason: "waits for " + values.Object.String(), Blocker: plan.NeedsPerson}, nil)
		*values = values.Blocked(plan.NeedsPerson, spec.GeneratedSecretMissing(values.Object.ID))
		return Decision{Release: release}
	}
	entry := nextEntry(release, recorded, stateOf(release, steps))
	entry.Addon = s.made.Label
	decision := Decision{Release: release, Entry: entry, Begins: entry.Run.Count != recorded.Run.Count}
	if values != nil && values.Outstanding() {
		holdBack(steps, waitingFor(*values, "waits until the chart's random values are saved in "), s.comesFirst)
	} else if phase := phaseOf(release, entry.Run); len(phase.Hooks) > 0 && s.awaitHooks(phase, steps) {
		decision.Due = phase
	}
	return decision
}

// steps returns the steps of the release's objects, but not of its hooks.
func (s situation) steps() (steps []*plan.Step) {
	for i := range s.made.Steps {
		if step := &s.made.Steps[i]; step.Object.Release == s.release.Key && step.Object.Hook == nil {
			steps = append(steps, step)
		}
	}
	return steps
}

// comesFirst reports whether a step goes ahead of everything else in the release.
func (s situation) comesFirst(step *plan.Step) bool {
	return step.Object.GroupKind() == manifest.Namespace || s.release.KeepsGeneratedValuesIn(step.Object)
}

// precedesHooks reports whether a step goes ahead of the first hooks. As in Helm, hooks may use the kinds of crds/.
func (s situation) precedesHooks(step *plan.Step) bool {
	isTemplate := strings.Contains("/"+step.Object.Position.File, "/templates/")
	return s.comesFirst(step) || step.Object.Defines != nil && !isTemplate
}

// awaitHooks shows a phase in the plan, and reports whether its hooks may run.
func (s situation) awaitHooks(phase Phase, steps []*plan.Step) (mayRun bool) {
	hook, mayRun := s.hookStep(phase)
	if phase.Run.Stage == record.PreHooks {
		isMissing := func(step *plan.Step) bool { return s.precedesHooks(step) && step.Outstanding() }
		mayRun = mayRun && !slices.ContainsFunc(steps, isMissing)
		holdBack(steps, waitingFor(hook, "waits for the "+string(phase.Event)+" hook "), s.precedesHooks)
	}
	// A hook may share its name with another object, which then has the step.
	for i, step := range s.made.Steps {
		if step.Object.ID == hook.Object.ID {
			s.made.Steps[i] = hook
		}
	}
	return mayRun
}

// hookStep returns the step of the hook that a phase has come to, and whether the phase may go on.
func (s situation) hookStep(phase Phase) (step plan.Step, mayRun bool) {
	started := s.progress
	if started.phase != phase.ID() {
		started = progress{}
	}
	step.Object = phase.Hooks[min(phase.Run.Done, len(phase.Hooks)-1)]
	for _, hook := range phase.Hooks {
		if hook.ID == started.current && phase.Run.Failure == "" {
			step.Object = hook
			break
		}
	}
	step.Live = s.in.Live(step.Object.ID)
	// A sync ends when it sees the failure, so the failure shows only once the delete policies have been honoured.
	if phase.Run.Failure != "" && s.running {
		return step.Blocked(plan.NeedsDependency, fmt.Sprintf("runs as a %s hook", phase.Event)), false
	}
	if phase.Run.Failure != "" {
		const format = "has failed as a %s hook: %s: change the chart or its values, or run channeld retry for the addon"
		step.Degraded, step.Unready = true, fmt.Sprintf(format, phase.Event, phase.Run.Failure)
		return step, false
	}
	if started.phase == "" {
		if waiting, blocked := s.in.Blocker(); blocked {
			return step.WaitingLike(waiting), false
		}
	}
	if started.failure != nil {
		return step.Blocked(started.failure.Blocker, started.failure.Reason), true
	}
	reason := strings.TrimSuffix(fmt.Sprintf("runs as a %s hook: %s", phase.Event, started.note), ": ")
	return step.Blocked(plan.NeedsDependency, reason), true
}

// wouldRotate reports whether a release's first generated values would replace values that the channel has applied.
// The renderer cannot always tell, because it knows the objects by the names that they have before kustomize.
// values is the step that saves the generated values, or nil.
func wouldRotate(values *plan.Step, steps []*plan.Step) bool {
	replaces := func(step *plan.Step) bool {
		return step.Intent == plan.Update &&
			step.Live.Marks().Hash != step.Object.Marks.Hash &&
			cluster.IsSensitive(step.Object.ID, step.Object.Annotations)
	}
	return values != nil && values.Intent == plan.Create && slices.ContainsFunc(steps, replaces)
}

func find(steps []*plan.Step, match func(*plan.Step) bool) *plan.Step {
	if at := slices.IndexFunc(steps, match); at >= 0 {
		return steps[at]
	}
	return nil
}

// waitingFor returns, as a step, why other steps wait for one.
func waitingFor(other plan.Step, prefix string) plan.Step {
	waiting := plan.Step{Reason: prefix + other.Object.String(), Blocker: plan.NeedsDependency}
	switch {
	case other.Degraded || other.Intent == plan.Suspend:
		waiting.Blocker = plan.NeedsPerson
	case other.Intent == plan.Fail || other.Blocker == plan.NeedsPerson:
		waiting.Blocker = other.Blocker
	}
	return waiting
}

// holdBack makes all changes wait, except the changes for which exempt is true. exempt may be nil.
func holdBack(steps []*plan.Step, waiting plan.Step, exempt func(*plan.Step) bool) {
	for _, step := range steps {
		if step.IsChange() && (exempt == nil || !exempt(step)) {
			*step = step.WaitingLike(waiting)
			step.HeldBack = true
		}
	}
}

// Findings returns what an addon's status is to say about its releases.
func Findings(addon string, decisions []Decision, now time.Time) (findings result.Findings) {
	const format = "addon %s: a certificate that %s has drawn is valid until %s: " +
		"to draw it again, run channeld retry --redraw for the addon"
	for _, decision := range decisions {
		// A run begins only in a plan whose objects have been looked up, so this one needs another turn.
		findings.Next.Now = findings.Next.Now || decision.Begins
		for _, c := range decision.Certificates {
			if !now.Before(c.Due()) {
				reason := fmt.Sprintf(format, addon, c.Template, c.NotAfter.UTC().Format(time.DateOnly))
				findings.Outcomes = append(findings.Outcomes, result.Outcome{Addon: addon, Action: result.Notice, Reason: reason})
			}
		}
	}
	findings.Outcomes = slices.Compact(findings.Outcomes)
	return findings
}
