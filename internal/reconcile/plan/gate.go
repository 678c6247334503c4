package plan

import (
	"fmt"
	"slices"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// gate makes an addon's changes wait, in place, for what must come first. Repairs do not wait, because they restore
// what has already been let through.
func gate(in *Input, made Plan) {
	// A step that has failed for lack of its kind may really be waiting for another addon's CRD.
	mayWait := func(s Step) bool { return s.IsChange() || s.HeldBack || s.Blocker == NeedsKind && s.Failure != nil }
	if !slices.ContainsFunc(made.Steps, mayWait) {
		return
	}
	waiting, blocked := in.Blocker()
	for i, s := range made.Steps {
		if blocked && mayWait(s) && !in.isWantedByAnother(s.Object) {
			made.Steps[i] = s.WaitingLike(waiting)
		}
	}
	own := made.Peer()
	for i, s := range made.Steps {
		if !mayWait(s) || s.HeldBack {
			continue
		}
		if definition, waits := in.waitingDefinition(s.Object, own); waits {
			made.Steps[i] = s.WaitingLike(definition)
		}
	}
}

// Blocker returns, as a step, why all changes of the addon wait.
func (in *Input) Blocker() (waiting Step, blocked bool) { return in.blockerOf(in.Addon()) }

func (in *Input) blockerOf(addon *Addon) (waiting Step, blocked bool) {
	if in.Now.Before(in.QuietAt) && changesForm(in.State, in.Desired.Channel, addon) {
		const reason = "waits until the source is no longer being edited: " +
			"its addon is put together in another way than before, perhaps only for a moment"
		return Step{Reason: reason, Blocker: NeedsTime, Until: in.QuietAt}, true
	}
	// A kept content has been let through before, so it waits for nothing.
	if _, overridden := in.Desired.Overrides[addon.Label]; overridden {
		return Step{}, false
	}
	for _, name := range addon.DependsOn {
		obstacle := in.Peer(manifest.LabelValue(name)).Obstacle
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

// isWantedByAnother reports whether another addon declares the object too, and waits for nothing. An object counts
// as one addon's only because of that addon's name, so that addon's dependencies must not keep it from the others.
func (in *Input) isWantedByAnother(object *Object) bool {
	return slices.ContainsFunc(in.Desired.alsoDeclaredBy(object.ID), func(other *Addon) bool {
		if other.Label == in.Label || in.Desired.Frozen(other.Label, in.Controls, in.Now) {
			return false
		}
		_, blocked := in.blockerOf(other)
		return !blocked
	})
}

// changesForm is true in the middle of a copy that has brought a base, and has not yet brought the kustomization
// that patches the base.
func changesForm(state *record.State, c *channel.Channel, addon *Addon) bool {
	differs := func(recorded string, form spec.Form) bool { return recorded != "" && recorded != string(form) }
	recorded := state.Addons[addon.Label]
	return differs(state.Form, c.Form) || recorded != nil && differs(recorded.Form, addon.Form)
}

// waitingDefinition returns, as a step, why an object waits for its CRD. That is so if the CRD has to wait, and the
// object's kind is not served without it. own is the object's own addon.
func (in *Input) waitingDefinition(object *Object, own Peer) (waiting Step, waits bool) {
	definition := in.Desired.DefinitionOf(object.GroupKind())
	if definition == nil {
		return Step{}, false
	}
	if _, err := in.Catalog.Find(object.GroupKind(), object.Version); err == nil {
		return Step{}, false
	}
	owner := own
	if definition.Marks.Addon != in.Label {
		owner = in.Peer(definition.Marks.Addon)
	}
	blocker, waits := owner.WaitingDefinitions[object.GroupKind()]
	return Step{Reason: "waits for " + definition.String(), Blocker: blocker}, waits
}
