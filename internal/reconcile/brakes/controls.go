package brakes

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/pruner"
)

// Control returns why a control, or a source that cannot be read, forbids a delete. The reason is empty if nothing
// forbids the delete. An approval does not change the result.
func Control(f *Facts, c pruner.Candidate) (decision pruner.Decision, reason string) {
	label, controls, channel := c.Addon(), f.Controls, f.Desired.Target.Channel
	suspension, suspended := controls.Suspended(label, f.Now)
	switch {
	case suspended:
		return pruner.Held, "is " + suspension.String()
	case f.SourceErr != nil && !f.Desired.TakenBack.Has(c.ID):
		return pruner.Held, "stays while the source cannot be read"
	case len(controls.Invalid) > 0:
		return pruner.Held, "stays while a control makes no sense: correct " + controls.Invalid[0]
	case controls.PruningDisabled[""]:
		return pruner.Held, "stays while pruning is disabled: run channeld prune enable --channel " + channel
	case controls.PruningDisabled[label]:
		command := "channeld prune enable " + f.State.NameOf(label) + " --channel " + channel
		return pruner.Held, "stays while pruning is disabled for its addon: run " + command
	case len(controls.Kinds) > 0 && !slices.Contains(controls.Kinds, c.GroupKind()):
		return pruner.Kept, "is of none of the kinds that pruning is limited to"
	}
	return "", ""
}

// ResolveKinds returns the controls with Kinds spelled as the cluster spells them. A kind that the cluster does not
// have makes the control invalid.
func ResolveKinds(controls record.Controls, catalog *cluster.Catalog) record.Controls {
	controls.Kinds = slices.Clone(controls.Kinds)
	for i, kind := range controls.Kinds {
		resolved, err := catalog.Resolve(kind.String())
		if err != nil {
			invalid := fmt.Sprintf("annotation %s on the record: %v", record.PruneKinds, err)
			controls.Invalid = append(slices.Clip(controls.Invalid), invalid)
		}
		controls.Kinds[i] = resolved
	}
	return controls
}

// InheritDisabled returns the labels of the addons that are about to receive objects from an addon whose pruning is
// disabled. Pruning was disabled to protect these objects, so the control follows them.
func InheritDisabled(controls record.Controls, desired *plan.Desired, own []*live.Object) []string {
	heirs := sets.New[string]()
	if len(controls.PruningDisabled) == 0 {
		return nil
	}
	for _, object := range own {
		from, declared := object.Marks().Addon, desired.Objects[object.ID]
		wasProtected := from != "" && controls.PruningDisabled[from]
		if wasProtected && declared != nil && !controls.PruningDisabled[declared.Marks.Addon] {
			heirs.Insert(declared.Marks.Addon)
		}
	}
	return sets.List(heirs)
}

// Trial says why an object must stay because a rollback would need it, or returns "". An approval does not change the
// result.
func Trial(f *Facts, c pruner.Candidate) string {
	addon, r := f.Desired.Addons[c.Addon()], f.State.RollbackOf(c.Addon())
	restored := f.Desired.Overrides[c.Addon()].Back != nil
	// A Service must make way for another Service that takes its address.
	if addon == nil || r == nil || len(r.Good) == 0 || restored || f.Displaced.Has(c.UID) {
		return ""
	}
	// A rollback that has only been decided, or asked for, is not in the desired state yet.
	isComing := r.IsBack() || f.Controls.Rollbacks[c.Addon()] != ""
	if r.Good[0].Content == addon.Content && !isComing {
		return ""
	}
	return fmt.Sprintf("stays for a rollback until its addon has been healthy for %s", r.After)
}
