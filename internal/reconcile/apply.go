package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/cluster"
)

// applyStep carries out the writes of passes.
type applyStep struct {
	options    Options
	connection *live.Connection
	actor      actor
	memory     *memory
}

// applied is what the writes of one pass have done by the time that it goes on.
type applied struct {
	changes []result.Outcome
	// sourceChanged is set if a second look at the source has disagreed.
	sourceChanged bool
}

// run applies stage by stage. The writes of an addon that has stalled go on after
// it has returned, and each then asks for another pass.
func (a *applyStep) run(ctx context.Context, writes []write) applied {
	steps := make([]plan.Step, len(writes))
	addons := sets.New[string]()
	for i, w := range writes {
		steps[i] = w.step
		addons.Insert(w.claim.Marks.Addon)
	}
	stages := plan.Stages(steps)
	b := a.newBatch(ctx, len(writes), pick(writes, stages[0]))

	l := newLanes(len(addons))
	for _, stage := range stages {
		work := map[string]laneWork{}
		for _, w := range pick(writes, stage) {
			lane, started := work[w.claim.Marks.Addon]
			// Nobody waits for what has failed before, or only has to be made sure of.
			lane.background = (lane.background || !started) && (w.step.Failure != nil || w.claim.Reapply)
			lane.tasks = append(lane.tasks, func() bool { return b.apply(ctx, w) })
			work[w.claim.Marks.Addon] = lane
		}
		l.runStage(ctx, work)
	}
	l.finish(ctx)
	return b.close()
}

func pick(writes []write, indexes []int) []write {
	picked := make([]write, len(indexes))
	for i, index := range indexes {
		picked[i] = writes[index]
	}
	return picked
}

// batch is what the writes of one pass share.
type batch struct {
	step *applyStep
	tick func()
	// newKinds are those whose definitions are among the writes, and awaitKinds
	// returns once the server has taken these up.
	newKinds   live.Scope
	awaitKinds func()
	confirm    func() *source.Unsettled
	// namespaces holds, by the key of a release, a func() error that makes sure of its Namespace once.
	namespaces sync.Map

	mu     sync.Mutex
	result applied
	closed bool
}

func (a *applyStep) newBatch(ctx context.Context, total int, definitions []write) *batch {
	now := a.memory.current()
	b := &batch{step: a, tick: ticker(a.options, "applying", total), newKinds: live.Scope{}}
	b.confirm = sync.OnceValue(func() *source.Unsettled { return now.revision.Confirm(ctx) })
	for _, w := range definitions {
		kind := w.step.Object.Defines.GroupKind
		b.newKinds.Add(kind, now.desired.Scope[kind].UnsortedList()...)
	}
	b.awaitKinds = sync.OnceFunc(func() {
		a.actor.AwaitKinds(ctx, func(catalog *cluster.Catalog) bool {
			return !slices.ContainsFunc(definitions, func(w write) bool {
				return !plan.InEffect(catalog, w.step.Object.Object) && !a.memory.hasFailed(w.step.Object.ID)
			})
		}, live.Tracking{Scope: b.newKinds, Versions: now.desired.Versions, Retry: true})
	})
	return b
}

// apply reports whether the server has accepted the write.
func (b *batch) apply(ctx context.Context, w write) bool {
	defer b.tick()
	if b.newKinds[w.step.Object.GroupKind()] != nil {
		b.awaitKinds()
	}
	w, wanted := b.step.memory.start(w)
	if !wanted {
		b.note(w.step, result.Outcome{Action: result.Unchanged})
		return true
	}
	var answer result.Write
	err := cmp.Or(b.ensureNamespace(ctx, w.step), b.checkLookup(ctx, w.step))
	if err == nil {
		answer, err = b.step.actor.Apply(ctx, applyRequest(b.step.connection, b.step.memory, w.step, func() error { return b.mayDelete(w.step) }))
	}
	if cluster.IsInvalid(err) && len(b.step.options.Variables) == 0 && substitute.Needed(w.step.Object.JSON()) {
		err = fmt.Errorf("%w; its manifest has ${…}, and variables are off: if it uses any, pass --var or --vars-from", err)
	}
	b.note(w.step, b.step.memory.finish(w, answer, err))
	return err == nil
}

// checkLookup keeps a repair from overtaking the render that the same edit has set off.
// A chart that keeps a password by lookup would else get the old one back.
func (b *batch) checkLookup(ctx context.Context, step plan.Step) error {
	seen := step.Object.LookedUp()
	if seen == "" || step.Live == nil || b.step.options.Rendering.Reader.Changed == nil {
		return nil
	}
	current, err := b.step.connection.GetWhole(ctx, step.Object.ID)
	if err == nil && spec.ContentDigest(current) != seen {
		return fmt.Errorf("%w: it has changed, and its chart, which reads it, is rendered again first", applier.ErrNotYet)
	}
	return nil
}

// ensureNamespace comes before a chart's object is created.
func (b *batch) ensureNamespace(ctx context.Context, step plan.Step) error {
	if step.Live != nil || step.Object.Release == "" || step.Object.Namespace == "" {
		return nil
	}
	once, _ := b.namespaces.LoadOrStore(step.Object.Release, sync.OnceValue(func() error {
		outcome, err := ensureNamespace(ctx, b.step.actor, b.step.memory.current().desired, step.Object)
		b.note(step, outcome)
		return err
	}))
	return once.(func() error)()
}

func applyRequest(connection *live.Connection, m *memory, step plan.Step, mayDelete func() error) applier.Request {
	marks := step.Marks()
	return applier.Request{
		Object:     step.Object.Marked(marks),
		Live:       step.Live,
		CreateOnly: marks.CreateOnly(),
		Adopting:   step.Intent == plan.Adopt,
		Loss: func(ctx context.Context, old *cluster.Object) string {
			return newPruner(connection, m.cache, m.current().desired).Loss(ctx, old)
		},
		IsLeftover: func(object *cluster.Object) bool {
			return m.cache.OwnObject(object.ID) != nil && m.current().desired.Manifests[object.ID] == nil
		},
		MayDelete: func(context.Context) error { return mayDelete() },
	}
}

// mayDelete is asked before an object is deleted to be created again.
func (b *batch) mayDelete(step plan.Step) error {
	if b.step.memory.current().desired.StandIns[step.Object.Marks.Addon].Back != nil {
		return nil // a rollback does not rest on the source
	}
	unsettled := b.confirm()
	if unsettled == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.result.sourceChanged = b.result.sourceChanged || unsettled.Changed
	return fmt.Errorf("%w: its old version %s", applier.ErrNotYet, unsettled.Reason)
}

func (b *batch) note(step plan.Step, change result.Outcome) {
	b.mu.Lock()
	defer b.mu.Unlock()
	label, changed := step.Object.Marks.Addon, change.Action != result.Unchanged
	switch {
	case changed && b.closed:
		b.step.memory.noteLate(label, change)
	case changed:
		b.result.changes = append(b.result.changes, change)
	}
	if b.closed {
		b.step.options.Notify(result.Subject(label))
	}
}

func (b *batch) close() applied {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	return b.result
}

// ticker returns a function to call for each of total finished writes.
func ticker(options Options, step string, total int) func() {
	var done atomic.Int64
	return func() {
		if options.Progress != nil {
			options.Progress(step, int(done.Add(1)), total)
		}
	}
}
