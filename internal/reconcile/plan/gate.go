package plan

import (
	"fmt"
	"slices"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// gate changes the plan in place, so that the addon's changes wait for the addons and CRDs that they depend on.
// Repairs do not wait, because they only restore what has been applied before.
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
	// A kept content has been applied before, so it waits for no dependency.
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

// isWantedByAnother reports whether another addon also declares the object, and that addon is not waiting. Only the
// addons' names decide which addon a shared object counts for. So the dependencies of that one addon must not hold the
// object back from the other addons.
func (in *Input) isWantedByAnother(object *Object) bool {
	return slices.ContainsFunc(in.Desired.alsoDeclaredBy(object.ID), func(other *Addon) bool {
		if other.Label == in.Label || in.Desired.Frozen(other.Label, in.Controls, in.Now) {
			return false
		}
		_, blocked := in.blockerOf(other)
		return !blocked
	})
}

// changesForm reports whether the channel or the addon has another spec.Form than when it was last applied. That
// happens in the middle of a copy, when a base has arrived and the kustomization that patches it has not.
func changesForm(state *record.State, c *channel.Channel, addon *Addon) bool {
	differs := func(recorded string, form spec.Form) bool { return recorded != "" && recorded != string(form) }
	recorded := state.Addons[addon.Label]
	return differs(state.Form, c.Form) || recorded != nil && differs(recorded.Form, addon.Form)
}

// waitingDefinition returns, as a step, why an object waits for its CRD. An object waits if its CRD has to wait and
// its kind is not served yet. own is the Peer of the object's own addon.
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
