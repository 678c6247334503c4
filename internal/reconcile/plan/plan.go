// Package plan decides what to do about each declared object. It is a pure
// function of the desired state, the observed state, what earlier passes remember,
// and the time: it makes no request and reads no clock.
package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Input is all that plans are made from.
type Input struct {
	Desired *Desired
	// Live returns an object that has the channel's label, or nil.
	Live func(manifest.ID) *live.Object
	// Unlisted are the kinds whose live objects are unknown.
	Unlisted map[schema.GroupKind]error
	Catalog  *cluster.Catalog
	State    *record.State
	Controls record.Controls
	Memory   Memory
	// Redrawn are the releases for which somebody has accepted new random values.
	Redrawn sets.Set[manifest.ReleaseKey]
	// Trials is by label, and RollbackAfter is for the addons that say nothing of it.
	Trials        map[string]TrialNote
	RollbackAfter time.Duration
	// Writes is set unless the plans are only for show.
	Writes bool
	// Hooks is by the key of a release.
	Hooks map[manifest.ReleaseKey]HookProgress
	Now   time.Time
	// QuietAt is when the source will have gone unedited for the prune delay.
	QuietAt time.Time

	// Adopt takes objects from other channels, Helm releases and Argo CD applications.
	Adopt bool
	// Health is set if the live objects tell theirs.
	Health bool
	// Retry tries again what has failed. Full also applies what looks unchanged.
	Retry, Full bool
}

// Plan is a step for each object of one addon.
type Plan struct {
	Label string
	// Addon is nil if the source has none with the label.
	Addon    *Addon
	Steps    []Step
	Releases []ReleasePlan
	Notices  []string

	Trial   TrialNote
	StandIn StandIn
	// Unchecked are the changes that wait for their dry run, and CheckDue is set if it is time for that.
	Unchecked []Step
	CheckDue  bool

	health bool // as in Input
}

// Intent is what a step sets out to do.
type Intent int

// The intents. Those from Create on are writes.
const (
	// Keep is for an object that is as declared.
	Keep Intent = iota
	Suspend
	Wait
	Fail
	Create
	Adopt
	Update
	// Repair is for an object that has drifted, or is not known not to have.
	Repair
	// Reapply is for one that looks as declared, in a full pass.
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
	// NeedsDeletion is for an old object that has yet to go.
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
	// Live is nil if there is no such object, or none with the channel's label
	// and nobody has looked further.
	Live    *live.Object
	Intent  Intent
	Reason  string
	Blocker Blocker
	Until   time.Time
	// Failure is how the last apply of this manifest failed, if it did.
	Failure *Failure
	// Unready says why an object that is as declared is not healthy.
	Unready string
	// Degraded is set if it has failed for good.
	Degraded bool
	// Withheld is set if it cannot move in because its old addon is suspended.
	Withheld bool
	// Contested is set if it belongs to another, and HeldBack if it waits for its release.
	Contested, HeldBack bool
	// Ran is set for a self-removing Job that has been started and may be gone.
	Ran bool
}

func (s Step) with(intent Intent, reason string) Step {
	s.Intent, s.Reason = intent, reason
	return s
}

// blocked returns the step as one that waits, or else fails.
func (s Step) blocked(blocker Blocker, reason string) Step {
	s.Intent, s.Blocker, s.Reason = Wait, blocker, reason
	if blocker == NeedsPerson || blocker == NeedsRetry || blocker == NeedsKind {
		s.Intent = Fail
	}
	return s
}

func (s Step) isChange() bool { return s.Intent == Create || s.Intent == Adopt || s.Intent == Update }

// AsDeclared reports whether the cluster has the object as it is declared.
func (s Step) AsDeclared() bool { return s.Intent == Keep || s.Intent == Reapply }

// Outstanding reports whether the object keeps its addon from being wholly applied.
// One that somebody has suspended does not, if it is there.
func (s Step) Outstanding() bool { return !s.AsDeclared() && (s.Intent != Suspend || s.Live == nil) }

// Marks returns the marks that the object is to bear.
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
	// An object of format 1 is not rewritten only to gain this mark.
	if current.Channel == marks.Channel && current.StateNamespace == "" && current.Hash == marks.Hash {
		marks.StateNamespace = ""
	}
	return marks
}

// Make returns the plans of the addons with some labels.
func Make(in *Input, labels []string) []Plan {
	p := planner{in: in, plans: map[string]Plan{}}
	plans := make([]Plan, len(labels))
	for i, label := range labels {
		plans[i] = p.plan(label)
	}
	return plans
}

// planner plans each addon once, however many depend on it.
type planner struct {
	in    *Input
	plans map[string]Plan
}

func (p planner) plan(label string) Plan {
	if made, done := p.plans[label]; done {
		return made
	}
	made := Plan{Label: label, Addon: p.in.Desired.Addons[label], health: p.in.Health}
	if made.Addon != nil {
		made.Steps = make([]Step, len(made.Addon.Objects))
		for i, object := range made.Addon.Objects {
			made.Steps[i] = decide(p.in, object)
		}
	}
	made.Trial, made.StandIn = p.in.noteOn(made.Addon), p.in.Desired.StandIns[label]
	// It is entered first, since addons may define each other's kinds.
	p.plans[label] = made
	if p.in.Unchecked(label) {
		p.plans[label] = p.awaitCheck(made)
		return p.plans[label]
	}
	if made.Addon != nil && !p.in.Desired.Frozen(label, p.in.Controls, p.in.Now) {
		for _, release := range made.Addon.Releases {
			made.Releases = append(made.Releases, p.planRelease(made, release))
			made.Notices = append(made.Notices, release.notices(p.in, made.Addon.Name)...)
		}
		p.plans[label] = made
	}
	p.gate(made)
	return made
}
