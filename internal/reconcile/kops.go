package reconcile

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/kops"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// kopsStep does what kOps would after an entry of a channel file has been applied anew.
type kopsStep struct {
	connection *live.Connection
	actor      actor
	memory     *memory
}

// newlyApplied is such an addon, and the Content that had been applied before.
type newlyApplied struct {
	addon    *plan.Addon
	previous string
}

func (k *kopsStep) followUp(ctx context.Context, seen observation) {
	namespaces := map[string]*cluster.Object{}
	for _, due := range k.memory.newlyApplied(seen) {
		name := due.addon.KOps.Namespace
		namespace, read := namespaces[name]
		var err error
		if !read {
			namespace, err = k.connection.Get(ctx, manifest.NewID(manifest.Namespace, "", name))
		}
		// An account that may not read Namespaces has not taken over from kOps.
		if err == nil || apierrors.IsForbidden(err) {
			namespaces[name] = namespace
			err = k.actor.FollowUpKOps(ctx, kops.Installed{Addon: due.addon.Addon, Previous: due.previous, Namespace: namespace})
		}
		k.memory.noteFollowUp(due.addon, err)
	}
}

func (m *memory) newlyApplied(seen observation) (due []newlyApplied) {
	m.inTurns(seen.labels, seen.catalog, func(in *plan.Input, labels []string) {
		labels = slices.DeleteFunc(slices.Clone(labels), func(label string) bool {
			waitsForRetry := m.addon(label).followUpErr != nil && !seen.retry
			return waitsForRetry || !in.NeedsFollowUp(label)
		})
		for _, p := range plan.Make(in, labels) {
			if !slices.ContainsFunc(p.Steps, plan.Step.Outstanding) {
				due = append(due, newlyApplied{p.Addon, in.State.Addons[p.Label].Content})
			}
		}
	})
	return due
}

func (m *memory) noteFollowUp(addon *plan.Addon, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.addon(addon.Label).followUpErr = err
	if recorded := m.now.state.Addons[addon.Label]; recorded != nil && err == nil {
		entry := *recorded
		entry.KOps = addon.KOpsEntry()
		m.setAddons(map[string]*record.Addon{addon.Label: &entry})
	}
}
