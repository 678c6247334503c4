package addon

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"channeld.io/channeld/internal/reconcile/kops"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// followUpKOps does what kOps would do once an entry of a channel file has been wholly applied anew.
func (t *turn) followUpKOps(ctx context.Context, p plan.Plan) {
	w, addon, recorded := t.worker, p.Addon, t.Record.State().Addons[t.Label]
	if addon == nil || recorded == nil || addon.Loading || !addon.NeedsFollowUp(recorded) || t.Frozen() {
		w.followUpErr = nil
		return
	}
	if w.followUpErr != nil && !t.Retry || slices.ContainsFunc(p.Steps, plan.Step.Outstanding) {
		return
	}
	namespace, err := t.Connection.Get(ctx, manifest.NewID(manifest.Namespace, "", addon.KOps.Namespace))
	// An account that may not read Namespaces has not taken over from kOps.
	if err == nil || apierrors.IsForbidden(err) {
		err = t.Writer.FollowUpKOps(ctx, kops.Installed{Addon: addon.Addon, Previous: recorded.Content, Namespace: namespace})
	}
	if w.followUpErr = err; err == nil {
		t.Record.Edit(func(state *record.State) {
			state.EditAddon(t.Label, func(entry *record.Addon) { entry.KOps = addon.KOpsEntry() })
		})
	}
}
