package prune

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// input is what one prune works from.
type input struct {
	snapshot *env.Snapshot
	// offered is the newest revision before the second read of the source. That read does not see a later revision.
	offered *revision.Revision
	// facts lacks whatever takes a request to know, until readDetails has added that.
	facts *brakes.Facts
	// leftovers are the channel's undeclared objects, except those of frozen addons.
	leftovers []*live.Object
	rules     []pruner.Rule
	unlisted  map[schema.GroupKind]error
	causes    map[manifest.ID]manifest.ID

	// confirmed is set once the second read of the source has been made, and unsettled is its result.
	confirmed bool
	unsettled *source.Unsettled
}

func (in *input) confirm(ctx context.Context) *source.Unsettled {
	if !in.confirmed {
		in.confirmed, in.unsettled = true, in.snapshot.Revision.Confirm(ctx)
	}
	return in.unsettled
}

// observe returns nil while there is no whole picture to prune by.
func (p *Pruner) observe(ctx context.Context, request Request) (*input, error) {
	e, snapshot := p.env, request.Snapshot
	catalog, err := p.track(ctx, request)
	if err != nil || len(e.Cache.StillListing()) > 0 {
		return nil, err
	}
	in := &input{snapshot: snapshot, offered: e.Offered.Load(), unlisted: e.Cache.Unlisted(), causes: request.Causes}
	p.coverLeftovers(snapshot, in.unlisted)
	in.facts = &brakes.Facts{
		Desired:        snapshot.Desired,
		Catalog:        catalog,
		State:          snapshot.Record.State(),
		Controls:       brakes.ResolveKinds(e.Controls(), catalog),
		Now:            time.Now(),
		SourceErr:      snapshot.Revision.Err,
		Limit:          e.PruneLimit,
		AllowMassPrune: e.AllowMassPrune,
		SizeBefore:     request.SizeBefore,
		Busy:           sets.New[string](),
		Unhealthy:      map[string]string{},
		Failing:        sets.New[string](),
	}
	withLeftovers := sets.New[string]()
	for _, object := range p.leftovers(snapshot.Desired) {
		if label := object.Marks().Addon; !snapshot.Desired.Frozen(label, in.facts.Controls, in.facts.Now) {
			in.leftovers = append(in.leftovers, object)
			withLeftovers.Insert(label)
		}
	}
	in.rules = rulesOf(in.facts, withLeftovers, e.Cache.Object)
	if len(in.rules) > 0 {
		in.facts.Size = e.Cache.Size()
		for _, addon := range snapshot.Desired.Channel.Addons {
			noteUnfinished(in.facts, snapshot.Desired.Addons[addon.Label], request.Summaries[addon.Label], e.Cache.Object)
		}
	}
	return in, nil
}

// track makes the cache current for the whole channel, because the guards read every addon's objects from it.
// Without watches, the arrival has just listed everything.
func (p *Pruner) track(ctx context.Context, request Request) (*cluster.Catalog, error) {
	e := p.env
	if request.Recheck && e.Watch && len(e.Cache.Unlisted()) > 0 {
		if _, err := e.Connection.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	if e.Watch {
		scope, versions := request.Snapshot.Record.State().Scope(), request.Snapshot.Desired.Versions
		e.Tracker.Track(ctx, live.Tracking{Scope: scope, Versions: versions, Recorded: scope, Retry: request.Recheck})
	}
	return e.Connection.Catalog(ctx)
}

// coverLeftovers enters the places of the leftovers in the record. If a kind can be listed again, it takes in that
// kind's leftovers, and ends the wait for a kind that could not be listed when the record was rebuilt.
func (p *Pruner) coverLeftovers(snapshot *env.Snapshot, unlisted map[schema.GroupKind]error) {
	isListed := func(kind string) bool { return unlisted[schema.ParseGroupKind(kind)] == nil }
	kinds := sets.KeySet(unlisted)
	if !kinds.IsSuperset(p.unlisted) || slices.ContainsFunc(snapshot.Record.State().Brakes.Unswept, isListed) {
		p.withLeftovers.Insert(live.AddonLabels(snapshot.Desired.Leftovers(p.env.Cache.Own()))...)
	}
	p.unlisted = kinds
	snapshot.Record.Edit(func(state *record.State) {
		// A later snapshot may have other settings for these addons, which must not be overwritten.
		if p.env.Latest() == snapshot {
			p.withLeftovers = sets.New(p.env.Cover(state, snapshot.Desired, p.withLeftovers.UnsortedList())...)
			state.Brakes.Unswept = slices.DeleteFunc(slices.Clone(state.Brakes.Unswept), isListed)
		}
	})
}

func (p *Pruner) leftovers(desired *plan.Desired) (leftovers []*live.Object) {
	for label := range p.withLeftovers {
		leftovers = append(leftovers, desired.Leftovers(desired.WithoutAliases(p.env.Cache.OfAddon(label)))...)
	}
	return leftovers
}

// noteUnfinished tells the brakes whether an addon is wholly applied and healthy. summary may be nil.
func noteUnfinished(
	facts *brakes.Facts, addon *plan.Addon, summary *result.Summary, cached func(manifest.ID) *live.Object,
) {
	if summary == nil || summary.Unknown {
		// The addon's worker is still at work, so any object that is not in the cluster may be on its way.
		facts.Busy.Insert(addon.Label)
		for _, object := range addon.Objects {
			if object.Hook == nil && !object.SelfRemoving && cached(object.ID) == nil {
				facts.Outstanding = append(facts.Outstanding, plan.Step{Object: object}.Blocked(plan.NeedsAnswer, ""))
			}
		}
		return
	}
	facts.Outstanding = append(facts.Outstanding, summary.Outstanding...)
	if summary.Unanswered > 0 {
		facts.Busy.Insert(addon.Label)
	}
	if addon.Wait {
		facts.Unhealthy[addon.Label] = summary.Unhealthy
	}
	if summary.FollowUpFailed {
		facts.Failing.Insert(addon.Label)
	}
}
