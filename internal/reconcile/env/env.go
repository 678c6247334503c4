// Package env is what a channel hands to its workers and its prune: the settings, the ways to reach the cluster, and
// a snapshot of the desired state. Everything in it either never changes or is safe for concurrent use.
package env

import (
	"sync"
	"sync/atomic"
	"time"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/write"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/pruner"
)

// Env is the same for as long as a channel runs.
type Env struct {
	Options
	Connection *live.Connection
	Cache      *live.Cache
	Tracker    *live.Tracker
	Store      *record.Store
	Writer     write.Writer

	// Tasks counts every goroutine that may write, so that all have ended before the Lease is released.
	Tasks sync.WaitGroup
	// Offered is the newest revision. It is ahead of the latest snapshot until an arrival has ended. Only the channel
	// stores it.
	Offered atomic.Pointer[revision.Revision]
	latest  atomic.Pointer[Snapshot]
}

// Snapshot is the desired state as of one arrival. It never changes.
type Snapshot struct {
	// Serial is greater for a later snapshot.
	Serial   int
	Revision *revision.Revision
	Desired  *plan.Desired
	// Record is the draft of the record that belongs to this snapshot.
	Record *record.Draft
	// Source has the addons as the source has them, by label, also where a kept content overrides one in Desired.
	Source map[string]*channel.Addon
	// Overridden identifies, by label, the kept content that was chosen for an addon.
	Overridden map[string]string
	// ChangedAt holds, by label, the Serial of the last snapshot that changed an addon.
	ChangedAt map[string]int
}

// Latest returns the newest snapshot, or nil before the first revision has arrived.
func (e *Env) Latest() *Snapshot { return e.latest.Load() }

// Publish makes a snapshot the newest. Only the channel calls it.
func (e *Env) Publish(snapshot *Snapshot) { e.latest.Store(snapshot) }

// Controls returns what operators have asked for, as of now.
func (e *Env) Controls() record.Controls {
	controls := e.Store.Controls()
	// A dry run shows what would happen in a suspended addon once that is resumed.
	if !e.Writes() {
		controls.Suspensions = nil
	}
	return controls
}

// QuietAt returns when the source will have gone unedited for the prune delay.
func (e *Env) QuietAt(snapshot *Snapshot) time.Time {
	return snapshot.Revision.Edited.Add(e.PruneDelay)
}

// Guards returns a pruner for the channel as the cache now has it.
func (e *Env) Guards(desired *plan.Desired) *pruner.Pruner {
	return &pruner.Pruner{
		Lister:         e.Cache.Lister(e.Connection.Client),
		Channel:        e.Channel,
		StateNamespace: e.StateNamespace,
		Declared:       desired.Manifests,
		Live:           live.Describe(e.Cache.Own()),
	}
}

// Cover enters in a state every place where some addons have objects, or are about to. Before that, the brakes note
// the leftovers that the state did not know of. Cover returns the labels of the addons that have leftovers.
func (e *Env) Cover(state *record.State, desired *plan.Desired, labels []string) (withLeftovers []string) {
	entries := map[string]*record.Addon{}
	for _, label := range labels {
		own, recorded := e.Cache.OfAddon(label), state.Addons[label]
		leftovers := desired.Leftovers(own)
		if len(leftovers) > 0 {
			withLeftovers = append(withLeftovers, label)
		}
		// An object that has lost its addon's label is in no addon, and is never pruned.
		if label != "" {
			state.Brakes = brakes.WithUnrecorded(state.Brakes, recorded, leftovers)
			entries[label] = result.Widen(recorded, label, desired.Addons[label], own)
		}
	}
	state.SetAddons(entries)
	return withLeftovers
}
