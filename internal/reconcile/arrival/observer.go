// Package arrival works out what is desired. It joins a revision of the source, the record and the rollbacks in force
// into a snapshot, from which the workers and the prune then work. The channel runs one arrival at a time, so the
// Observer's state needs no lock.
package arrival

import (
	"cmp"
	"context"

	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/kops"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/cluster"
)

// Observer keeps a channel's record and desired state up to date.
type Observer struct {
	env     *env.Env
	library *rollback.Library

	draft *record.Draft
	// recordLost is set from when the record is found missing or damaged until it has been rebuilt.
	recordLost bool
}

// Request asks for an arrival.
type Request struct {
	// Revision is the latest. An arrival never reads the source itself.
	Revision *revision.Revision
	// Everything makes the whole cache current, even if the desired state is the same as before.
	Everything bool
	// Retry asks again for the kinds that the cluster serves, and for those that could not be listed.
	Retry bool
	// Rewatch starts a new watch of the record.
	Rewatch bool
}

// Observation is what an arrival has found.
type Observation struct {
	// Draft is nil if the record has never been read.
	Draft   *record.Draft
	Catalog *cluster.Catalog
	// Arrival is nil if the desired state is the same as before.
	Arrival *Arrival
	// Unreadable is set if the source has never been readable, and there is nothing to do without it.
	Unreadable *revision.Revision
	Err        error
}

// NewObserver returns an observer, and makes no request.
func NewObserver(e *env.Env, library *rollback.Library) *Observer {
	return &Observer{env: e, library: library}
}

// Observe makes all the requests of an arrival. Nothing changes for the workers until Arrival.Commit is called.
func (o *Observer) Observe(ctx context.Context, request Request) (seen Observation) {
	seen.Err = o.readRecord(ctx, request.Rewatch)
	if seen.Draft = o.draft; seen.Err != nil {
		return seen
	}
	if request.Retry {
		seen.Catalog, seen.Err = o.env.Connection.Refresh(ctx)
	} else {
		seen.Catalog, seen.Err = o.env.Connection.Catalog(ctx)
	}
	if seen.Err != nil {
		return seen
	}

	before, offered := o.env.Latest(), request.Revision
	if before != nil && before.Revision.Serial >= offered.Serial {
		if o.stillFits(before, seen.Catalog) {
			if request.Everything {
				o.track(ctx, before.Desired, request.Retry)
			}
			return seen
		}
		offered = before.Revision
	}
	next, err := o.checkSource(offered, before)
	switch {
	case err != nil:
		seen.Err = err
	case next.Channel == nil:
		seen.Unreadable = next
	default:
		seen.Arrival, seen.Err = o.prepare(ctx, next, request.Retry)
	}
	return seen
}

// readRecord opens a new draft if there is none, or if somebody else has replaced the stored record.
func (o *Observer) readRecord(ctx context.Context, rewatch bool) error {
	store := o.env.Store
	if rewatch {
		store.Rewatch()
	}
	if o.draft != nil && !o.draft.Replaced() {
		if err := store.Reload(ctx); err != nil || !o.draft.Replaced() {
			return err
		}
	}
	draft, found, err := store.Open(ctx)
	if err != nil {
		return err
	}
	o.draft = draft
	o.recordLost = !found && (o.env.Latest() != nil || store.Exists())
	o.library.NoteRecord(draft.State())
	return nil
}

// stillFits reports whether a snapshot still says what is desired for its revision.
func (o *Observer) stillFits(snapshot *env.Snapshot, catalog *cluster.Catalog) bool {
	if snapshot.Record != o.draft || !snapshot.Desired.FitsScopes(catalog) {
		return false
	}
	for label := range snapshot.Source {
		if !rollback.Fits(snapshot, label, o.env.Options) {
			return false
		}
	}
	return true
}

// prepare works out the desired state of a revision, and finds what the cluster has of the channel.
func (o *Observer) prepare(ctx context.Context, next *revision.Revision, retry bool) (*Arrival, error) {
	a := &Arrival{env: o.env, draft: o.draft, revision: next}
	if err := o.declare(ctx, a); err != nil {
		return nil, err
	}
	scope := o.track(ctx, a.desired, retry)
	// A first install needs no search, but marks without a record mean that this is no first install.
	if o.draft.State().FullPass.IsZero() && (o.recordLost || len(o.env.Cache.Own()) > 0) {
		a.rebuilt = true
		a.Notices = append(a.Notices, search(ctx, o.env, a.desired, scope, false)...)
		a.Notices = append(a.Notices, o.env.Store.ID().String()+" was missing or damaged, "+
			"and is rebuilt from the objects' marks: check the controls that were set on it")
	}
	a.own = o.env.Cache.Own()
	a.leftovers = a.desired.Leftovers(a.own)
	for _, label := range brakes.InheritDisabled(o.env.Store.Controls(), a.desired, a.own) {
		if err := o.env.Writer.SetControl(ctx, record.Pruning.For(label), record.Disabled); err != nil {
			return nil, err
		}
	}
	return a, context.Cause(ctx)
}

func (o *Observer) declare(ctx context.Context, a *Arrival) error {
	e, state := o.env, o.draft.State()
	catalog, err := e.Connection.Catalog(ctx)
	if err != nil {
		return err
	}
	a.source = withUnknownAddons(a.revision.Channel, state)
	target := plan.Target{
		Channel:        e.Channel,
		StateNamespace: e.StateNamespace,
		Namespace:      plan.DefaultNamespace(e.Namespace, state, a.source),
	}
	declarations := func() []channel.Declaration { return plan.Declarations(a.source, target, catalog) }
	if a.effective, err = o.library.Override(ctx, a.source, state, declarations); err != nil {
		return err
	}
	authorities, err := kops.Authorities(a.effective.Channel)
	if err != nil {
		return err
	}
	previous := cmp.Or(e.Latest(), &env.Snapshot{}).Desired
	a.desired = plan.Declare(a.effective.Channel, authorities, target, catalog, previous)
	// A kind that is missing may have been installed since discovery was asked.
	if previous != nil && !a.desired.AllServed(catalog) {
		if catalog, err = e.Connection.Refresh(ctx); err != nil {
			return err
		}
		a.desired = plan.Declare(a.effective.Channel, authorities, target, catalog, previous)
	}
	a.desired.Overrides, a.desired.TakenBack = a.effective.Overrides, a.effective.TakenBack
	a.Notices = a.effective.Notices
	return nil
}
