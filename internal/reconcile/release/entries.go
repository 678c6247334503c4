package release

import (
	"context"
	"fmt"
	"maps"

	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// Enter puts some decisions in the draft of the record. lookedUp must be false unless the server has been asked for
// the objects that the cache lacks. Only then may a run begin, because the release might belong to somebody else.
func Enter(t *env.Turn, decisions []Decision, lookedUp bool) {
	entries := map[manifest.ReleaseKey]record.Release{}
	for _, decision := range decisions {
		if decision.Entry != (record.Release{}) && (lookedUp || !decision.Begins) {
			entries[decision.Key] = decision.Entry
		}
	}
	store(t, entries)
}

// ForgetRemoved drops the releases that have left the addon, so that a release which comes back is installed anew.
func ForgetRemoved(t *env.Turn) {
	_, overridden := t.Desired.Overrides[t.Label]
	entries := map[manifest.ReleaseKey]record.Release{}
	for key, entry := range t.Record.State().Releases {
		if entry.Addon == t.Label && t.Desired.AddonOfRelease(key) == "" && !overridden && !t.Frozen() {
			entries[key] = record.Release{}
		}
	}
	store(t, entries)
}

// enterRun enters how far a phase has come, unless another run has begun.
func enterRun(t *env.Turn, phase Phase, run record.Run) {
	entry := t.Record.State().Releases[phase.Release.Key]
	if entry.Run.Count == phase.Run.Count && entry.Run.Stage == phase.Run.Stage {
		entry.Run = run
		store(t, map[manifest.ReleaseKey]record.Release{phase.Release.Key: entry})
	}
}

// store is the only writer of releases' entries. A release can move to another addon in the middle of a turn, and
// from then on only that addon's worker writes its entry.
func store(t *env.Turn, entries map[manifest.ReleaseKey]record.Release) {
	if len(entries) == 0 {
		return
	}
	t.Record.Edit(func(state *record.State) {
		maps.DeleteFunc(entries, func(key manifest.ReleaseKey, entry record.Release) bool {
			owner := t.Latest().Desired.AddonOfRelease(key)
			return owner != "" && (owner != t.Label || entry == record.Release{})
		})
		state.SetReleases(entries)
	})
}

// EnsureNamespace creates the Namespace of an object's release, unless the source declares that Namespace. It gets no
// marks, and so is never pruned.
func EnsureNamespace(ctx context.Context, t *env.Turn, object *plan.Object) (result.Outcome, error) {
	id := manifest.NewID(manifest.Namespace, "", object.Release.Namespace())
	outcome := result.Outcome{Addon: object.Addon.Name, Object: id, Action: result.Unchanged}
	if t.Desired.Objects[id] != nil {
		return outcome, nil
	}
	created, err := t.Writer.EnsureNamespace(ctx, id.Name)
	if err != nil {
		return outcome, fmt.Errorf("creating %s for its release: %w", id, err)
	}
	if created {
		outcome.Action, outcome.Reason = result.Created, "for a chart; it is never pruned"
	}
	return outcome, nil
}
