package plan

import (
	"fmt"
	"slices"
	"strings"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// ReleasePlan is the decision on one release.
type ReleasePlan struct {
	*Release
	// Entry is what the record is to say of it. It is the zero value for one that is left alone.
	Entry record.Release
	// Begins is set if the entry is that of a new run.
	Begins bool
	// Due has hooks if it is their turn.
	Due HookPhase
}

// HookProgress is what is known of a phase that has been started.
type HookProgress struct {
	Phase string
	// Current is the hook that it has come to, and Note what that is waiting for.
	Current manifest.ID
	Note    string
	// Failure is set if it has stopped at a request that failed.
	Failure *Failure
}

// decideHook never has a hook applied or repaired: it runs in its phase. One that is
// still there only follows its release to another addon.
func decideHook(in *Input, s Step) Step {
	if s.Live != nil {
		marks := s.Live.Marks()
		if marks.BelongTo(in.Desired.Target.Channel, in.Desired.Target.StateNamespace) && marks.Addon != s.Object.Marks.Addon {
			return s.with(Update, "has moved from addon "+in.State.NameOf(marks.Addon))
		}
	}
	return s
}

// planRelease makes a release's changes wait, in place, for its draws to be saved and its hooks to run.
func (p planner) planRelease(made Plan, release *Release) ReleasePlan {
	var steps []*Step
	for i := range made.Steps {
		if s := &made.Steps[i]; s.Object.Release == release.Key && s.Object.Hook == nil {
			steps = append(steps, s)
		}
	}
	// A release is taken over whole or not at all.
	if at := slices.IndexFunc(steps, func(s *Step) bool { return s.Contested }); at >= 0 {
		holdBack(steps, Step{Reason: "waits for " + steps[at].Object.String() + ", which has another owner", Blocker: NeedsPerson}, nil)
		return ReleasePlan{Release: release}
	}
	recorded := p.in.State.Releases[release.Key]
	if draws := wouldRotate(release, steps); draws != nil && recorded.Run.Count == 0 && !p.in.Redrawn.Has(release.Key) {
		holdBack(steps, Step{Reason: "waits for " + draws.Object.String(), Blocker: NeedsPerson}, nil)
		*draws = draws.blocked(NeedsPerson, spec.DrawsMissing(draws.Object.ID))
		return ReleasePlan{Release: release}
	}
	state := stateOf(release, steps)
	entry := nextEntry(release, recorded, state)
	entry.Addon = made.Label
	result := ReleasePlan{Release: release, Entry: entry, Begins: entry.Run.Count != recorded.Run.Count}

	isFirst := func(s *Step) bool {
		return s.Object.GroupKind() == manifest.Namespace || release.keepsDrawsIn(s.Object)
	}
	if at := slices.IndexFunc(steps, func(s *Step) bool { return release.keepsDrawsIn(s.Object) }); at >= 0 && steps[at].Outstanding() {
		holdBack(steps, waitingFor(*steps[at], "waits until the chart's random values are saved in "), isFirst)
		return result
	}
	phase := release.phase(entry.Run)
	if len(phase.Hooks) == 0 {
		return result
	}
	// As in Helm, hooks may use the kinds of crds/.
	precedesHooks := func(s *Step) bool {
		return isFirst(s) || s.Object.Defines != nil && !strings.Contains("/"+s.Object.Position.File, "/templates/")
	}
	hook, mayRun := p.hookStep(made, phase)
	if entry.Run.Stage == record.PreHooks {
		mayRun = mayRun && !slices.ContainsFunc(steps, func(s *Step) bool { return precedesHooks(s) && s.Outstanding() })
		holdBack(steps, waitingFor(hook, "waits for the "+string(phase.Event)+" hook "), precedesHooks)
	}
	// A hook may share its name with another object, which then has the step.
	if at := slices.IndexFunc(made.Steps, func(s Step) bool { return s.Object.ID == hook.Object.ID }); at >= 0 {
		made.Steps[at] = hook
	}
	if mayRun {
		result.Due = phase
	}
	return result
}

// wouldRotate returns the step that saves a release's first random values, if those would
// replace others that the channel has applied. The renderer cannot always tell, since it
// knows the objects by their names before kustomize.
func wouldRotate(release *Release, steps []*Step) *Step {
	at := slices.IndexFunc(steps, func(s *Step) bool { return release.keepsDrawsIn(s.Object) && s.Intent == Create })
	replaces := func(s *Step) bool {
		return s.Intent == Update && s.Live.Marks().Hash != s.Object.Marks.Hash && cluster.IsSensitive(s.Object.ID, s.Object.Annotations)
	}
	if at < 0 || !slices.ContainsFunc(steps, replaces) {
		return nil
	}
	return steps[at]
}

// hookStep returns the step of the hook that a phase has come to, and whether it may go on.
func (p planner) hookStep(made Plan, phase HookPhase) (s Step, mayRun bool) {
	s.Object = phase.Hooks[min(phase.Run.Done, len(phase.Hooks)-1)]
	progress := p.in.Hooks[phase.Release.Key]
	if progress.Phase != phase.ID() {
		progress = HookProgress{}
	}
	if at := slices.IndexFunc(phase.Hooks, func(hook *Object) bool { return hook.ID == progress.Current }); at >= 0 && phase.Run.Failure == "" {
		s.Object = phase.Hooks[at]
	}
	s.Live = p.in.Live(s.Object.ID)
	waiting, blocked := p.blocker(made.Addon)
	switch {
	case phase.Run.Failure != "":
		s.Degraded = true
		s.Unready = fmt.Sprintf("has failed as a %s hook: %s: change the chart or its values, or run channeld retry for the addon", phase.Event, phase.Run.Failure)
		return s, false
	case blocked && progress.Phase == "":
		return s.waitingLike(waiting), false
	case progress.Failure != nil:
		return s.blocked(progress.Failure.Blocker, progress.Failure.Reason), true
	}
	return s.blocked(NeedsDependency, strings.TrimSuffix(fmt.Sprintf("runs as a %s hook: %s", phase.Event, progress.Note), ": ")), true
}

// waitingFor returns, as a step, why others wait for one.
func waitingFor(other Step, prefix string) Step {
	waiting := Step{Reason: prefix + other.Object.String(), Blocker: NeedsDependency}
	switch {
	case other.Degraded || other.Intent == Suspend:
		waiting.Blocker = NeedsPerson
	case other.Intent == Fail || other.Blocker == NeedsPerson:
		waiting.Blocker = other.Blocker
	}
	return waiting
}

// holdBack makes changes wait, but those that are exempt.
func holdBack(steps []*Step, waiting Step, exempt func(*Step) bool) {
	for _, s := range steps {
		if s.isChange() && (exempt == nil || !exempt(s)) {
			*s = s.waitingLike(waiting)
			s.HeldBack = true
		}
	}
}

// notices tells of the drawn certificates that are past two thirds of their life.
func (r *Release) notices(in *Input, addon string) (notices []string) {
	for _, c := range r.Certificates {
		if !in.Now.Before(c.Due()) {
			notices = append(notices, fmt.Sprintf("addon %s: a certificate that %s has drawn is valid until %s: to draw it again, run channeld retry --redraw for the addon",
				addon, c.Template, c.NotAfter.UTC().Format("2006-01-02")))
		}
	}
	return slices.Compact(notices)
}
