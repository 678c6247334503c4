package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/base/errlist"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/kops"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/cluster"
)

// errNeverRead means that the revision's error leaves nothing to work from.
var errNeverRead = errors.New("the source has never been read")

// observation is what a pass has been asked for, and has found to work on.
type observation struct {
	// labels are those of the addons to plan, and slow is set if some are left out
	// because their kinds are still being listed.
	labels []string
	slow   bool
	// whole is set if the pass has the channel's own outcomes to report, and prunes
	// if it looks for leftovers even though its addons have none.
	whole, prunes bool
	// arrived is the revision that this pass has brought in, if any.
	arrived *revision.Revision
	// retry tries failed applies again, and recheck makes sure of what holds deletes.
	retry, recheck, full bool
	catalog              *cluster.Catalog
	began                time.Time
}

// observer brings the record, the desired state and the live objects up to date.
type observer struct {
	options    Options
	connection *live.Connection
	cache      *live.Cache
	tracker    *live.Tracker
	store      *record.Store
	actor      actor
	memory     *memory
	standIns   *standIns

	// arriving is held while a revision is brought in. It guards recordLost.
	arriving   sync.Mutex
	recordLost bool
}

func (o *observer) observe(ctx context.Context, request Request) (observation, error) {
	asks := func(subject result.Subject) bool { return slices.Contains(request.Subjects, subject) }
	seen := observation{retry: request.Retry, recheck: request.Retry && (asks(result.Prune) || asks(result.Everything)), began: time.Now()}
	if request.Fresh {
		o.store.Rewatch()
	}
	err := o.checkRecord(ctx)
	if err != nil {
		return seen, err
	}
	// A kind that was missing may have been installed since discovery was asked.
	if request.Retry && (!asks(result.Prune) || len(o.cache.Unlisted()) > 0) {
		seen.catalog, err = o.connection.Refresh(ctx)
	} else {
		seen.catalog, err = o.connection.Catalog(ctx)
	}
	if err != nil {
		return seen, err
	}

	everything := asks(result.Everything) || o.memory.needsArrival(seen.catalog)
	seen.whole = everything || asks(result.NewRevision)
	seen.prunes = seen.whole || asks(result.Prune)
	var changed []string
	if seen.whole {
		changed, err = o.bringIn(ctx, request.Revision, &seen)
		if err != nil {
			return seen, err
		}
	}
	seen.full = everything && o.memory.startFullPass(request, seen.began)
	if seen.full {
		if err := o.relistAll(ctx); err != nil {
			o.memory.abandonFullPass()
			return seen, err
		}
	}

	labels, tracking := o.memory.scopeOf(request.Subjects, changed, everything)
	tracking.Retry = seen.retry
	// Without watches, a revision that has just been brought in has had everything listed.
	if o.options.Watch || seen.arrived == nil && !seen.full {
		o.tracker.Track(ctx, tracking)
	}
	seen.labels, seen.slow = o.memory.listed(labels)
	seen.retry = seen.retry || seen.full || seen.arrived != nil
	// Listing may have found that discovery was out of date.
	if catalog, err := o.connection.Catalog(ctx); err == nil {
		seen.catalog = catalog
	}
	return seen, nil
}

// checkRecord notices if somebody else has replaced the stored record.
func (o *observer) checkRecord(ctx context.Context) error {
	if o.memory.current().stale {
		return nil // bringIn loads it
	}
	replaced, err := o.store.Reload(ctx)
	if replaced {
		o.memory.invalidateState()
	}
	return err
}

// bringIn makes a revision the one that all passes work on, unless a later one
// already is, and returns the labels of the addons that it changes.
func (o *observer) bringIn(ctx context.Context, offered *revision.Revision, seen *observation) ([]string, error) {
	o.arriving.Lock()
	defer o.arriving.Unlock()
	before := o.memory.current()
	if before.revision != nil && before.revision.Serial >= offered.Serial {
		if !o.memory.needsArrival(seen.catalog) {
			return nil, nil
		}
		offered = before.revision
	}
	if before.stale {
		if err := o.loadState(ctx, before.desired != nil); err != nil {
			return nil, err
		}
	}
	changed, err := o.arrive(ctx, offered, before, seen)
	if err != nil && !errors.Is(err, errNeverRead) {
		o.memory.abandonArrival()
	}
	return changed, err
}

func (o *observer) arrive(ctx context.Context, offered *revision.Revision, before current, seen *observation) ([]string, error) {
	state, controls := o.memory.beginArrival(), o.store.Controls()
	next, err := checkSource(offered, before, &state, o.options)
	if err != nil {
		return nil, err
	}
	if next.Channel == nil && o.options.Mode == Write && needNoSource(&state, controls) {
		next = withoutSource(next, &state)
	}
	if next.Channel == nil {
		o.memory.noteUnreadable(next)
		return nil, errNeverRead
	}
	desired, effective, err := o.declare(ctx, next, &state, controls, before.desired)
	if err != nil {
		return nil, err
	}
	arrival := o.list(ctx, desired, &state)
	for _, label := range brakes.InheritDisabled(o.store.Controls(), desired, arrival.own) {
		if err := o.actor.SetControl(ctx, record.Pruning.For(label), record.Disabled); err != nil {
			return nil, err
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	arrival.revision, arrival.effective = next, effective
	changed, err := o.memory.arrive(arrival)
	if err != nil {
		return nil, err
	}
	seen.arrived, o.recordLost = next, false
	o.withdrawRollbacks(ctx, controls.Rollbacks)
	return changed, nil
}

// withdrawRollbacks removes the requests that an arrival has seen to, once the record has their effect.
func (o *observer) withdrawRollbacks(ctx context.Context, requests map[string]string) {
	for label, request := range requests {
		err := o.actor.SaveRecord(ctx, o.memory.record)
		if err == nil {
			err = o.actor.WithdrawControl(ctx, record.RollBack.For(label), request)
		}
		if err != nil {
			klog.FromContext(ctx).V(1).Info("Cannot remove the request to roll back; the next pass will", "err", err)
		}
	}
}

func (o *observer) loadState(ctx context.Context, hadOne bool) error {
	state, err := o.store.Load(ctx)
	if err != nil {
		return err
	}
	if state == nil {
		o.recordLost = hadOne || o.store.Exists()
		state = &record.State{Addons: map[string]*record.Addon{}}
	}
	o.memory.resetState(*state)
	return nil
}

// checkSource refuses a revision of another source than the channel's, and takes
// one for unreadable whose channel file has stopped being one.
func checkSource(next *revision.Revision, before current, state *record.State, options Options) (*revision.Revision, error) {
	location := next.Location
	if !options.Named && !state.ComesFrom(location.Shown, location.Query) {
		other := location.Shown
		if other == state.Source {
			other = "this URL, which has another query"
		}
		return nil, fmt.Errorf("channel %q comes from %s, not %s: pass --channel %[1]s if it has moved, or another name for another channel", options.Channel, state.Source, other)
	}
	// Each ${NAME} would be applied as text.
	if len(state.Variables) > 0 && len(options.Variables) == 0 && !options.NoVariables {
		return nil, fmt.Errorf("channel %q was last synced with %s: give its variables again, or pass --no-vars if it has none now", options.Channel, strings.Join(state.Variables, " "))
	}
	file := state.ChannelFile
	if next.Channel == nil || next.Channel.File != "" || file == "" || !next.Channel.YieldsNothing(file) {
		return next, nil
	}
	// Read as a plain directory, every version of every manifest would be applied.
	unreadable := *next
	unreadable.Channel, unreadable.ID, unreadable.Ancestors = nil, "", nil
	unreadable.Err = fmt.Errorf("%s is no longer a channel file: restore it, or remove it to use the directory as it is", file)
	if before.revision != nil {
		unreadable.Channel, unreadable.ID = before.revision.Channel, before.revision.ID
	}
	return &unreadable, nil
}

func (o *observer) declare(ctx context.Context, next *revision.Revision, state *record.State, controls record.Controls, previous *plan.Desired) (*plan.Desired, effective, error) {
	catalog, err := o.connection.Catalog(ctx)
	if err != nil {
		return nil, effective{}, err
	}
	target := plan.Target{
		Channel:        o.options.Channel,
		StateNamespace: o.options.StateNamespace,
		Namespace:      plan.DefaultNamespace(o.options.Namespace, state, next.Channel),
	}
	e, err := o.standIns.resolve(ctx, next, state, controls, func() []channel.Declaration { return plan.Declarations(next.Channel, target, catalog) })
	if err != nil {
		return nil, e, err
	}
	authorities, err := kops.Authorities(e.channel)
	if err != nil {
		return nil, e, err
	}
	desired := plan.Declare(e.channel, authorities, target, catalog, previous)
	if previous != nil && !desired.AllServed(catalog) {
		catalog, err = o.connection.Refresh(ctx)
		if err != nil {
			return nil, e, err
		}
		desired = plan.Declare(e.channel, authorities, target, catalog, previous)
	}
	desired.StandIns, desired.TakenBack = e.standIns, e.takenBack
	return desired, e, nil
}

// list makes the cache current for all that the channel has or is to have.
func (o *observer) list(ctx context.Context, desired *plan.Desired, state *record.State) arrival {
	a := arrival{desired: desired, scope: state.Scope()}
	a.scope.Merge(desired.Scope)
	tracking := live.Tracking{Scope: a.scope, Versions: desired.Versions, Recorded: state.Scope()}
	o.tracker.Track(ctx, tracking)
	// A first install needs no sweep, but marks without a record mean that it is none.
	if state.FullPass.IsZero() && (o.recordLost || len(o.cache.Own()) > 0) {
		var err error
		a.scope, err = o.tracker.Sweep(ctx, a.scope)
		tracking.Scope = a.scope
		o.tracker.Track(ctx, tracking)
		a.rebuilt = true
		a.notices = append(sweepNotices(err), o.store.ID().String()+" was missing or damaged, and is rebuilt from the objects' marks: check the controls that were set on it")
	}
	a.own = o.cache.Own()
	return a
}

// relistAll is what a full pass adds: it asks and lists everything again,
// and looks through all kinds for stray objects.
func (o *observer) relistAll(ctx context.Context) error {
	if _, err := o.connection.Refresh(ctx); err != nil {
		return err
	}
	_, tracking := o.memory.scopeOf(nil, nil, true)
	scope, err := o.tracker.Sweep(ctx, tracking.Scope)
	tracking.Scope, tracking.Relist = scope, true
	o.tracker.Track(ctx, tracking)
	o.memory.noteSweep(scope, sweepNotices(err))
	return nil
}

func sweepNotices(err error) (notices []string) {
	for _, leaf := range errlist.Split(err) {
		notices = append(notices, "the search for stray objects is incomplete: "+leaf.Error())
	}
	return notices
}

// stopUnusedWatches leaves that to a later pass while a revision is brought in, whose
// new kinds are in no scope yet.
func (o *observer) stopUnusedWatches() {
	if !o.arriving.TryLock() {
		return
	}
	defer o.arriving.Unlock()
	if scope, narrowed := o.memory.narrowScope(); narrowed {
		o.cache.Retain(scope)
	}
}
