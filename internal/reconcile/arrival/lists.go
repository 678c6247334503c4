package arrival

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/errlist"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// track makes the cache current for all that the channel has or is to have, and returns where that is.
func (o *Observer) track(ctx context.Context, desired *plan.Desired, retry bool) live.Scope {
	state := o.draft.State()
	tracking := live.Tracking{Scope: state.Scope(), Recorded: state.Scope(), Versions: desired.Versions, Retry: retry}
	tracking.Scope.Merge(desired.Scope)
	tracking.Dispensable = dispensable(tracking.Scope, state, desired)
	o.env.Tracker.Track(ctx, tracking)
	return tracking.Scope
}

// dispensable returns the kinds that an arrival can go on without. A list of a custom kind may hang, for instance in
// a conversion webhook, and should then delay only the addons that have that kind. But the brakes must see every
// object that may have left the source before anything is applied.
func dispensable(scope live.Scope, state *record.State, desired *plan.Desired) sets.Set[schema.GroupKind] {
	kinds := sets.New[schema.GroupKind]()
	if state.FullPass.IsZero() {
		return kinds // Without a record, any kind may have leftovers.
	}
	for kind := range scope {
		if manifest.StageOf(kind) == manifest.StageCustom {
			kinds.Insert(kind)
		}
	}
	for label, recorded := range state.Addons {
		if addon := desired.Addons[label]; len(kinds) > 0 && (addon == nil || addon.Content != recorded.Content) {
			kinds = kinds.Difference(sets.KeySet(recorded.Scope()))
		}
	}
	return kinds
}

// Sweep is what a full pass adds to the others. It asks and lists everything again, and searches all kinds for stray
// objects. It returns notices about the kinds that could not be searched.
func Sweep(ctx context.Context, e *env.Env, snapshot *env.Snapshot) (notices []string, err error) {
	if _, err := e.Connection.Refresh(ctx); err != nil {
		return nil, err
	}
	return search(ctx, e, snapshot.Desired, snapshot.Record.State().Scope(), true), nil
}

// search looks through all kinds for the channel's objects, and has the cache track the places where it finds any.
func search(ctx context.Context, e *env.Env, desired *plan.Desired, known live.Scope, relist bool) (notices []string) {
	scope, err := e.Tracker.Sweep(ctx, known)
	e.Tracker.Track(ctx, live.Tracking{Scope: scope, Recorded: known, Versions: desired.Versions, Relist: relist})
	for _, failure := range errlist.Split(err) {
		notices = append(notices, "the search for stray objects is incomplete: "+failure.Error())
	}
	return notices
}
