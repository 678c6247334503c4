// Package reconcile is the one pass: load, compare, apply, prune. `sync` carries
// it out, `run` repeats it, `diff` previews it and `uninstall` runs its last step.
package reconcile

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/pkg/manifest"
)

// fullPassEvery bounds the life of drift that the fields digest cannot see.
const fullPassEvery = time.Hour

// Options configure an Engine.
type Options struct {
	Channel string
	// Named is set if the user gave the channel's name, and so means this source for it.
	Named          bool
	StateNamespace string
	// Namespace is that of objects that name none.
	Namespace string
	// Adopt takes objects from other channels, Helm releases and Argo CD applications.
	Adopt bool

	// PruneLimit is the percentage of the channel that may go at once.
	PruneLimit int
	// PruneDelay is how long no more objects must have gone missing before a delete.
	PruneDelay time.Duration
	// AllowMassPrune lifts the brakes on an empty source, an emptied file and a mass delete.
	AllowMassPrune bool

	// Watch keeps the live objects, their health and the record current between passes.
	Watch bool
	// Progress, if set, is told of each finished write, from any goroutine.
	Progress func(step string, done, total int)
}

// Engine runs passes for one channel, one at a time. Its watches last as long as
// the context of the pass that opened them, so give every pass the same one.
type Engine struct {
	Options
	source  *source.Source
	cache   *live.Cache
	store   *record.Store
	changed chan struct{}

	// What one pass leaves for the next. A restart loses only time without it.
	trust    trust
	failures map[manifest.ID]setback
	fights   map[manifest.ID]setback
	// establishing is when to look again for the kinds of applied definitions.
	establishing setback
	pruning      pruneMemory
	digest       string // of the channel at the last pass
	reported     sets.Set[outcomeKey]
	saved        time.Time
}

// New returns an engine. src may be nil if it will only uninstall.
func New(connection *live.Connection, src *source.Source, options Options) *Engine {
	e := &Engine{
		Options: options, source: src, changed: make(chan struct{}, 1),
		failures: map[manifest.ID]setback{}, fights: map[manifest.ID]setback{},
	}
	var notify func()
	if options.Watch {
		notify = func() {
			select {
			case e.changed <- struct{}{}:
			default:
			}
		}
	}
	e.cache = live.NewCache(connection, options.Channel, notify)
	e.store = &record.Store{Connection: connection, Namespace: options.StateNamespace, Channel: options.Channel, Changed: notify}
	return e
}

// Changed receives when a watch has seen something that calls for a pass.
func (e *Engine) Changed() <-chan struct{} { return e.changed }

// Trigger says what a pass is asked for besides the usual.
type Trigger struct {
	// Full reads the source again, refreshes discovery, applies everything and sweeps.
	Full bool
	// Retry tries what has failed or is held without waiting for its backoff.
	Retry bool
}
