package addon

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/mailbox"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/release"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/stages"
	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// batch sends the applies of one turn, in the background. It shares nothing with the worker but the mailbox for its
// answers.
type batch struct {
	ctx     context.Context
	turn    *env.Turn
	answers *mailbox.Box[answer]

	// confirm reads the source again, once.
	confirm func() *source.Unsettled
	// kinds and namespaces hold what has to be done once, before the first apply of a kind or of a release. They are
	// filled before any apply starts.
	kinds      map[schema.GroupKind]func()
	namespaces map[manifest.ReleaseKey]func() error
}

func newBatch(ctx context.Context, t *env.Turn, answers *mailbox.Box[answer]) *batch {
	return &batch{
		ctx:        ctx,
		turn:       t,
		answers:    answers,
		confirm:    sync.OnceValue(func() *source.Unsettled { return t.Revision.Confirm(ctx) }),
		kinds:      map[schema.GroupKind]func(){},
		namespaces: map[manifest.ReleaseKey]func() error{},
	}
}

// work sorts the applies into stages.
func (b *batch) work(applies []apply) stages.Work {
	desired := b.turn.Desired
	work := stages.Work{Stages: make([]stages.Stage, plan.StageCount), Urgent: true, Background: true}
	for i := range work.Stages {
		work.Stages[i].Needs = sets.New[stages.Need]()
	}
	for _, a := range applies {
		object := a.step.Object
		stage := &work.Stages[desired.StageOf(object)]
		stage.Tasks = append(stage.Tasks, b.task(a))
		for _, needed := range desired.Prerequisites(object) {
			if needed.Marks.Addon != b.turn.Label && !b.isApplied(needed) {
				stage.Needs.Insert(stages.Need{Label: needed.Marks.Addon, Stage: desired.StageOf(needed)})
			}
		}
		work.Urgent = work.Urgent && !a.step.IsChange()
		work.Background = work.Background && (a.step.Failure != nil || a.write.Reapply)
	}
	return work
}

func (b *batch) isApplied(object *plan.Object) bool {
	cached := b.turn.Cache.Object(object.ID)
	return cached != nil && cached.Marks().Hash == object.Marks.Hash
}

func (b *batch) task(a apply) stages.Task {
	object := a.step.Object
	awaitKind, ensureNamespace := b.kindOnce(object.GroupKind()), b.namespaceOnce(a.step)
	return func() bool {
		awaitKind()
		reply := answer{apply: a, skipped: !b.isStillWanted(a) || !a.write.Start()}
		if !reply.skipped {
			reply.namespace, reply.err = ensureNamespace()
			reply.err = cmp.Or(reply.err, b.checkLookup(a.step))
		}
		if !reply.skipped && reply.err == nil {
			mayDelete := func(context.Context) error { return b.mayDelete(&reply) }
			reply.reply, reply.err = b.turn.Writer.Apply(b.ctx, b.turn.ApplyRequest(a.step, mayDelete))
		}
		reply.cached = b.turn.Cache.Object(object.ID)
		b.answers.Post(reply)
		return reply.err == nil
	}
}

// kindOnce returns a function that waits until a kind which the channel defines is served.
func (b *batch) kindOnce(kind schema.GroupKind) func() {
	desired := b.turn.Desired
	if b.kinds[kind] == nil {
		b.kinds[kind] = sync.OnceFunc(func() {
			// If the CRD has not been applied there is nothing to wait for, and the applies say so.
			if definition := desired.DefinitionOf(kind); definition != nil && b.isApplied(definition) {
				tracking := live.Tracking{Scope: live.Scope{kind: desired.Scope[kind]}, Versions: desired.Versions, Retry: true}
				b.turn.Writer.AwaitKind(b.ctx, definition.Object, tracking)
			}
		})
	}
	return b.kinds[kind]
}

// namespaceOnce returns a function that makes sure of a release's Namespace before an object of the release is
// created. Only the call that has created the Namespace gets the outcome.
func (b *batch) namespaceOnce(step plan.Step) func() (result.Outcome, error) {
	object := step.Object
	if step.Live != nil || object.Release == "" || object.Namespace == "" {
		return func() (result.Outcome, error) { return result.Outcome{}, nil }
	}
	if ensure := b.namespaces[object.Release]; ensure != nil {
		return func() (result.Outcome, error) { return result.Outcome{}, ensure() }
	}
	var outcome result.Outcome
	ensure := sync.OnceValue(func() (err error) {
		outcome, err = release.EnsureNamespace(b.ctx, b.turn, object)
		return err
	})
	b.namespaces[object.Release] = ensure
	return func() (result.Outcome, error) {
		err := ensure()
		return outcome, err
	}
}

// isStillWanted is asked just before an apply is sent, which may be long after it was planned.
func (b *batch) isStillWanted(a apply) bool {
	id := a.step.Object.ID
	declared := b.turn.Latest().Desired.Objects[id]
	_, suspended := b.turn.Controls().Suspended(b.turn.Label, time.Now())
	if suspended || declared == nil || declared.Marks != a.write.Marks {
		return false
	}
	// A mere reapply must not undo what a person has asked for since.
	cached := b.turn.Cache.Object(id)
	return !a.write.Reapply || cached != nil && cached.Marker(manifest.IgnoreMarkers) == ""
}

// checkLookup keeps a repair from overtaking the render that the same edit has set off. Otherwise a chart that keeps
// a password by lookup would get the old password back.
func (b *batch) checkLookup(step plan.Step) error {
	seen := step.Object.LookedUp()
	if seen == "" || step.Live == nil || b.turn.Rendering.Reader.Changed == nil {
		return nil
	}
	current, err := b.turn.Connection.GetWhole(b.ctx, step.Object.ID)
	if err == nil && spec.ContentDigest(current) != seen {
		return fmt.Errorf("%w: it has changed, and its chart, which reads it, is rendered again first", applier.ErrNotYet)
	}
	return nil
}

// mayDelete is asked before an object is deleted to be created again.
func (b *batch) mayDelete(reply *answer) error {
	if b.turn.Desired.Overrides[b.turn.Label].Back != nil {
		return nil // A rollback does not rest on the source.
	}
	unsettled := b.confirm()
	if unsettled == nil {
		return nil
	}
	reply.sourceChanged = unsettled.Changed
	return fmt.Errorf("%w: its old version %s", applier.ErrNotYet, unsettled.Reason)
}
