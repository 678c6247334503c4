package plan

import (
	"fmt"
	"slices"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// Obstacle is why an addon is not healthy. The zero value means that it is.
type Obstacle struct {
	Reason      string
	NeedsPerson bool
}

// Obstacle returns what the addon's dependents wait for.
func (p Plan) Obstacle() Obstacle {
	switch {
	case p.Addon == nil:
		return Obstacle{}
	case p.Addon.Loading:
		return Obstacle{Reason: "it " + spec.ErrStillLoading.Error()}
	case p.StandIn.Back != nil:
		return Obstacle{"it is rolled back", true}
	case p.Addon.Err != nil:
		return Obstacle{"it does not load", true}
	}
	var first Obstacle
	for _, s := range p.Steps {
		switch {
		case s.Blocker == NeedsPerson && !s.HeldBack || s.Intent == Suspend && s.Live == nil:
			return Obstacle{s.Object.String() + " cannot be applied", true}
		case s.Degraded:
			return Obstacle{s.Object.String() + " " + s.Unready, true}
		case first.Reason != "":
		case s.Outstanding():
			first.Reason = s.Object.String() + " is not applied yet"
		case s.Intent == Suspend && s.Live.Unready != "" && s.Object.Hook == nil && p.health:
			first.Reason = s.Object.String() + " is suspended, and not ready: " + s.Live.Unready
		case s.Unready != "":
			first.Reason = s.Object.String() + " " + s.Unready
		}
	}
	return first
}

// gate makes an addon's changes wait, in place, for what must come first. Repairs
// do not wait: they restore what had already been let through.
func (p planner) gate(made Plan) {
	isChange := func(s Step) bool { return s.isChange() || s.HeldBack }
	if !slices.ContainsFunc(made.Steps, isChange) {
		return
	}
	waiting, blocked := p.blocker(made.Addon)
	for i, s := range made.Steps {
		if !isChange(s) {
			continue
		}
		if blocked {
			made.Steps[i] = s.waitingLike(waiting)
		} else if definition := p.waitingDefinition(s); definition.Object != nil && !s.HeldBack {
			definition.Reason = "waits for " + definition.Object.String()
			made.Steps[i] = s.waitingLike(definition)
		}
	}
}

func (s Step) waitingLike(other Step) Step {
	s.Intent, s.Reason, s.Blocker, s.Until = Wait, other.Reason, other.Blocker, other.Until
	return s
}

// blocker returns, as a step, why an addon's changes wait.
func (p planner) blocker(addon *Addon) (waiting Step, blocked bool) {
	if p.in.Now.Before(p.in.QuietAt) && changesForm(p.in.State, p.in.Desired.Channel, addon) {
		const reason = "waits until the source is no longer being edited: its addon is put together in another way than before, perhaps only for a moment"
		return Step{Reason: reason, Blocker: NeedsTime, Until: p.in.QuietAt}, true
	}
	// What has been let through before waits for nothing.
	if _, standsIn := p.in.Desired.StandIns[addon.Label]; standsIn {
		return Step{}, false
	}
	for _, name := range addon.DependsOn {
		obstacle := p.plan(manifest.LabelValue(name)).Obstacle()
		if obstacle.Reason == "" {
			continue
		}
		waiting = Step{Reason: fmt.Sprintf("waits for addon %s: %s", name, obstacle.Reason), Blocker: NeedsDependency}
		if obstacle.NeedsPerson {
			waiting.Blocker = NeedsPerson
		}
		return waiting, true
	}
	return Step{}, false
}

// changesForm is true in the middle of a copy that has brought a base, and not yet
// the kustomization that patches it.
func changesForm(state *record.State, c *channel.Channel, addon *Addon) bool {
	differs := func(recorded string, form spec.Form) bool { return recorded != "" && recorded != string(form) }
	recorded := state.Addons[addon.Label]
	return differs(state.Form, c.Form) || recorded != nil && differs(recorded.Form, addon.Form)
}

// waitingDefinition returns the step of the definition that an object needs, if
// that has to wait and the kind is not served without it.
func (p planner) waitingDefinition(s Step) Step {
	definition := p.in.Desired.definitions[s.Object.GroupKind()]
	_, err := p.in.Catalog.Find(s.Object.GroupKind(), s.Object.Version)
	if definition == nil || err == nil {
		return Step{}
	}
	for _, other := range p.plan(definition.Marks.Addon).Steps {
		if other.Object == definition && other.Intent == Wait {
			if other.Blocker == NeedsAnswer {
				other.Blocker = NeedsDependency
			}
			return other
		}
	}
	return Step{}
}
