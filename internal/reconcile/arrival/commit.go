package arrival

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

// Arrival is a new desired state, and the cluster as that state finds it.
type Arrival struct {
	// Notices are the channel's own, until the next arrival.
	Notices []string

	env      *env.Env
	draft    *record.Draft
	revision *revision.Revision
	// source is the revision's channel, and effective is that channel with the rollbacks in force.
	source    *channel.Channel
	effective *rollback.Effective
	desired   *plan.Desired
	// own are the channel's live objects, and leftovers are those of them that are not declared.
	own, leftovers []*live.Object
	// rebuilt is set if the record had to be made from the objects' marks.
	rebuilt bool
}

// Committed is what an arrival has changed.
type Committed struct {
	// Changed are the labels of the addons that need a turn, and WithLeftovers those of the addons that have leftovers.
	Changed, WithLeftovers []string
	// Size is how many objects the channel has. NewContent is set unless the objects of the source are as before.
	Size       int
	NewContent bool
}

// Commit makes the arrival the latest snapshot. It widens the draft of the record, and has the brakes note what the
// applies are about to hide. It changes nothing if the record would not fit its ConfigMap.
func (a *Arrival) Commit() (done Committed, err error) {
	before := a.env.Latest()
	unseen := a.countUnseen()
	done.Changed = a.changedSince(before)
	done.Size = len(a.own) + unseen
	done.NewContent = before == nil || before.Desired.Channel.Digest != a.desired.Channel.Digest
	a.draft.Edit(func(state *record.State) {
		next := a.withSource(*state)
		next.Brakes = brakes.OnArrival(brakes.Arrival{
			Desired:   a.desired,
			State:     &next,
			Controls:  a.env.Controls(),
			Own:       a.own,
			Leftovers: a.leftovers,
			Unseen:    unseen,
			Added:     a.addedWorkloads(done.Changed),
			Limit:     a.env.PruneLimit,
			Now:       time.Now(),
		})
		done.WithLeftovers = a.env.Cover(&next, a.desired, slices.Concat(done.Changed, live.AddonLabels(a.leftovers)))
		if !maps.Equal(state.Addons, next.Addons) {
			err = next.CheckSize()
		}
		// The snapshot changes while the draft is locked, so that an edit can tell which snapshot it belongs to.
		if err == nil {
			*state = next
			a.env.Publish(a.snapshot(before, done.Changed, state))
		}
	})
	return done, err
}

// changedSince returns the labels of the addons whose workers have to plan again.
func (a *Arrival) changedSince(before *env.Snapshot) []string {
	if before == nil || before.Record != a.draft {
		all := sets.KeySet(a.desired.Addons).Union(sets.KeySet(a.draft.State().Addons))
		return all.Insert(live.AddonLabels(a.leftovers)...).Delete("").UnsortedList()
	}
	changed := sets.New(a.desired.ChangedSince(before.Desired)...).Insert(a.effective.Affected...)
	for label := range sets.KeySet(a.effective.Overridden).Union(sets.KeySet(before.Overridden)) {
		sameError := fmt.Sprint(a.desired.Overrides[label].Err) == fmt.Sprint(before.Desired.Overrides[label].Err)
		if !sameError || a.effective.Overridden[label] != before.Overridden[label] {
			changed.Insert(label)
		}
	}
	return changed.UnsortedList()
}

func (a *Arrival) withSource(state record.State) record.State {
	state.Source, state.Query = a.revision.Location.Shown, a.revision.Location.Query
	state.ChannelFile, state.Namespace = a.desired.Channel.File, a.desired.Target.Namespace
	state.Variables = a.env.Variables
	if state.FullPass.IsZero() {
		state.FullPass, state.Resynced = time.Now().UTC().Truncate(time.Second), a.env.Controls().Resync
	}
	if a.rebuilt {
		for kind := range a.env.Cache.Unlisted() {
			state.Brakes.Unswept = append(slices.Clip(state.Brakes.Unswept), kind.String())
		}
	}
	return state
}

// countUnseen returns brakes.Arrival.Unseen.
func (a *Arrival) countUnseen() (count int) {
	listing := a.env.Cache.StillListing()
	if len(listing) == 0 {
		return 0
	}
	recorded := a.draft.State().Addons
	for id, object := range a.desired.Objects {
		if listing.Has(id.GroupKind()) && recorded[object.Marks.Addon].Covers(id) {
			count++
		}
	}
	return count
}

func (a *Arrival) addedWorkloads(labels []string) (added []*plan.Object) {
	unlisted := a.env.Cache.Unlisted()
	for _, object := range a.desired.ObjectsOf(labels) {
		kind := object.GroupKind()
		if manifest.IsWorkload(kind) && unlisted[kind] == nil && a.env.Cache.Object(object.ID) == nil {
			added = append(added, object)
		}
	}
	return added
}

func (a *Arrival) snapshot(before *env.Snapshot, changed []string, state *record.State) *env.Snapshot {
	before = cmp.Or(before, &env.Snapshot{})
	snapshot := &env.Snapshot{
		Serial:     before.Serial + 1,
		Revision:   a.revision,
		Desired:    a.desired,
		Record:     a.draft,
		Source:     make(map[string]*channel.Addon, len(a.source.Addons)),
		Overridden: a.effective.Overridden,
		ChangedAt:  make(map[string]int, len(state.Addons)),
	}
	for _, addon := range a.source.Addons {
		snapshot.Source[addon.Label] = addon
	}
	for label := range state.Addons {
		snapshot.ChangedAt[label] = before.ChangedAt[label]
	}
	for _, label := range changed {
		snapshot.ChangedAt[label] = snapshot.Serial
	}
	return snapshot
}
