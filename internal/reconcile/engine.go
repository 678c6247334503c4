package reconcile

import (
	"time"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/render/helm"
)

// Mode is whether an engine changes the cluster.
type Mode int

// The modes.
const (
	Write Mode = iota
	// DryRun has the server try each apply, which takes the right to write.
	DryRun
	// ReadOnly lays each manifest over the live object without the server.
	ReadOnly
)

// Options configure an Engine.
type Options struct {
	Channel string
	// Named is set if the user gave the channel's name, and so means this source for it.
	Named          bool
	StateNamespace string
	// Namespace is that of objects that name none; the recorded one if it is empty.
	Namespace string
	Mode      Mode
	// Variables says where their values come from, and is empty if they are off.
	// NoVariables says that this is meant, though the channel has had some.
	Variables   []string
	NoVariables bool
	// Rendering is the cluster as charts see it.
	Rendering *helm.Cluster

	// Adopt takes objects from other channels, Helm releases and Argo CD applications.
	Adopt bool
	// PruneLimit is the percentage of the channel that may go at once.
	PruneLimit int
	// PruneDelay is how long the source must have kept still before a delete.
	PruneDelay time.Duration
	// RollbackAfter is for the addons that say nothing of it.
	RollbackAfter time.Duration
	// AllowMassPrune lifts some of the brakes.
	AllowMassPrune bool

	// Watch keeps the live objects, their health and the record current between passes.
	Watch bool
	// DiagnoseAfter is how long a workload may be unready before its Pods are read.
	DiagnoseAfter time.Duration
	// Notify is told, from any goroutine, of each subject that needs a pass because
	// of something that happened between passes. It must not block.
	Notify func(result.Subject)
	// Progress, if set, is told of each finished write, from any goroutine.
	Progress func(step string, done, total int)
}

// Engine runs the passes of one channel. Its watches, and the writes that a pass
// leaves under way, last as long as that pass's context: give every pass the same one.
type Engine struct {
	options    Options
	connection *live.Connection
	store      *record.Store
	actor      actor
	memory     *memory

	observer  *observer
	contents  *contents
	checks    *checkStep
	trials    *trialStep
	applies   *applyStep
	kops      *kopsStep
	retries   *retryStep
	diagnoses *diagnoseStep
	hooks     *hookStep
	prunes    *pruneStep
}

// New returns an engine, and makes no request.
func New(connection *live.Connection, options Options) *Engine {
	cache := live.NewCache(options.Channel, options.StateNamespace)
	store := &record.Store{Connection: connection, Namespace: options.StateNamespace, Channel: options.Channel}
	memory := newMemory(options, cache, func() record.Controls {
		controls := store.Controls()
		// A dry run shows what is pending in a suspended addon.
		if options.Mode != Write {
			controls.Suspensions = nil
		}
		return controls
	})

	options.Rendering.Record.Follow(memory.knownState)
	var changed func(live.Change)
	if options.Watch {
		store.Changed = func() { options.Notify(result.Everything) }
		store.LookAsked = func() { options.Notify(result.Look) }
		changed = func(change live.Change) {
			for _, subject := range memory.subjectsOf(change) {
				options.Notify(subject)
			}
		}
	}
	tracker := live.NewTracker(connection, cache, changed)

	var acting actor = &writer{connection: connection, cache: cache, tracker: tracker, store: store}
	if options.Mode != Write {
		acting = newDryRun(connection, cache, options.Mode == DryRun)
	}
	contents := &contents{store: kept.Store{Record: store}, memory: memory}
	checks := &checkStep{connection: connection, actor: acting, memory: memory, contents: contents, turns: make(chan struct{}, mostRequests)}
	checks.background.Timeout = stallLimit
	checks.background.Late = func(label string) { options.Notify(result.Subject(label)) }
	return &Engine{
		contents:   contents,
		checks:     checks,
		trials:     &trialStep{connection: connection, actor: acting, memory: memory, contents: contents},
		options:    options,
		connection: connection,
		store:      store,
		actor:      acting,
		memory:     memory,
		observer:   &observer{options: options, connection: connection, cache: cache, tracker: tracker, store: store, actor: acting, memory: memory, standIns: &standIns{options, contents}},
		applies:    &applyStep{options: options, connection: connection, actor: acting, memory: memory},
		kops:       &kopsStep{connection: connection, actor: acting, memory: memory},
		retries:    &retryStep{connection: connection, actor: acting, memory: memory},
		diagnoses:  &diagnoseStep{connection: connection, memory: memory},
		hooks:      &hookStep{options: options, connection: connection, actor: acting, memory: memory},
		prunes:     &pruneStep{options: options, connection: connection, cache: cache, store: store, actor: acting, memory: memory},
	}
}

// Totals describe the whole channel, whichever addons the last pass covered.
type Totals struct {
	// Addons are the record's entries. Treat them as read-only.
	Addons       map[string]*record.Addon
	Held, Failed int
	Revision     string
}

// Totals returns them as they are now.
func (e *Engine) Totals() Totals { return e.memory.totals() }

// Record returns the record as it is to be.
func (e *Engine) Record() record.State { return e.memory.record() }

// NoteNotified sets record.State.Notified, and asks for the pass that saves it.
func (e *Engine) NoteNotified(told map[string]string) {
	e.memory.mu.Lock()
	e.memory.notified = told
	e.memory.mu.Unlock()
	e.options.Notify(result.Prune)
}
