// Package reconcile carries out a pass: it observes, has plans made, acts on them,
// and has the outcomes summed up. The decisions are elsewhere, in plan, brakes,
// pruner and result. `sync`, `run` and `diff` all run this one pass.
//
// Passes may overlap, so that none waits for another's slow request. What they
// share is in memory, where each object is claimed by the pass that writes it.
package reconcile

import (
	"context"
	"errors"
	"sync"
	"time"

	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/manifest"
)

// slowPrune is how long a prune may keep the outcome of the applies from the record.
const slowPrune = time.Second

// Request asks for a pass.
type Request struct {
	// Revision is the latest. A pass never reads the source itself.
	Revision *revision.Revision
	Subjects []result.Subject
	// Retry tries again what has failed or is held.
	Retry bool
	// Fresh says that the revision has just been read, so that this may be the full
	// pass if one is due. Full makes it one in any case.
	Fresh, Full bool
}

// Pass makes the subjects of a request equal to its revision. The caller must hold
// the channel's Lease, unless the engine makes dry runs.
func (e *Engine) Pass(ctx context.Context, request Request) *result.Result {
	seen, err := e.observer.observe(ctx, request)
	if errors.Is(err, errNeverRead) {
		return e.reportUnreadable(ctx)
	} else if err != nil {
		return result.Unfinished(err)
	}

	redrawn := e.retries.run(ctx, seen)
	e.checks.run(ctx, seen)
	claims := e.plan(ctx, seen)
	writes := e.save(ctx, claims.writes)
	applied := e.applies.run(ctx, writes)
	e.kops.followUp(ctx, seen)
	e.diagnoses.run(ctx, seen)
	rolledBack := e.trials.run(ctx, seen)
	summed := e.memory.summarize(seen, claims, applied.changes)
	hooked := e.hooks.start(ctx, seen, summed.labels)

	stop := e.saveAfter(ctx, slowPrune)
	pruned := e.prunes.run(ctx, seen)
	stop()

	if ctx.Err() != nil {
		return result.Unfinished(context.Cause(ctx), applied.changes...)
	}
	r := e.report(ctx, seen, summed, applied, pruned)
	for _, label := range hooked {
		r.Schedule(result.Subject(label), result.Next{Now: true})
	}
	e.contents.sweep(ctx, seen.full)
	if rolledBack {
		r.Schedule(result.NewRevision, result.Next{Now: true})
	}
	if redrawn {
		r.Schedule(result.Reload, result.Next{Now: true})
	}
	return r
}

// plan has the addons planned, and claims their writes for this pass. An object
// that the cache lacks may only be unlabelled, so the server is asked first.
func (e *Engine) plan(ctx context.Context, seen observation) claims {
	claimed, unsure := e.memory.claim(seen, seen.labels, nil)
	if len(unsure.labels) > 0 {
		more, _ := e.memory.claim(seen, unsure.labels, e.connection.Look(ctx, unsure.objects))
		claimed = claimed.and(more)
	}
	return claimed
}

// save writes the record if the applies need that: whatever they create must be
// found again after a crash at any instant. It returns the writes that may go ahead.
// Those that the stored record covers do even if it cannot be written, since they
// may be the fix for the webhook that refuses it.
func (e *Engine) save(ctx context.Context, writes []write) []write {
	if _, unsafe := e.splitBySafety(writes); len(unsafe) == 0 {
		return writes
	}
	err := e.actor.SaveRecord(ctx, e.memory.record)
	if err == nil {
		return writes
	}
	safe, unsafe := e.splitBySafety(writes)
	for _, w := range unsafe {
		e.memory.finish(w, result.Write{}, err)
	}
	return safe
}

func (e *Engine) splitBySafety(writes []write) (safe, unsafe []write) {
	saved := e.store.Saved()
	historySaved := saved != nil && brakes.Survives(e.memory.brakeHistory(), saved.Brakes)
	for _, w := range writes {
		// A new object would hide from the brakes what the revision has found.
		arrives := w.step.Intent == plan.Create || w.step.Intent == plan.Adopt
		if result.Covered(saved, w.step) && (historySaved || !arrives) {
			safe = append(safe, w)
		} else {
			unsafe = append(unsafe, w)
		}
	}
	return safe, unsafe
}

// saveAfter saves the record after a time, unless it is stopped before. Only a
// status that somebody may be waiting for is worth that write.
func (e *Engine) saveAfter(ctx context.Context, wait time.Duration) (stop func() bool) {
	return time.AfterFunc(wait, func() {
		if e.options.Watch {
			_ = e.actor.SaveRecord(ctx, e.memory.record) // report saves it again, and tells of a failure
		}
	}).Stop
}

// report completes the result, and tells the record and the Events of it.
func (e *Engine) report(ctx context.Context, seen observation, summed summed, applied applied, pruned pruned) *result.Result {
	r := e.memory.report(seen, summed, pruned)
	if controls := e.store.Controls(); e.options.Mode != Write {
		for i, o := range r.Outcomes {
			_, suspended := controls.Suspended(manifest.LabelValue(o.Addon), seen.began)
			r.Outcomes[i].Suspended = suspended && o.Action.Changes()
		}
	}
	if applied.sourceChanged || pruned.sourceChanged {
		r.Schedule(result.Reload, result.Next{Retry: true})
	} else if pruned.ran {
		r.Schedule(result.Reload, result.Next{})
	}
	e.observer.stopUnusedWatches()
	if !r.Idle {
		e.publish(ctx, r)
	}
	return r
}

// reportUnreadable is the whole of a pass whose source has never been readable.
func (e *Engine) reportUnreadable(ctx context.Context) *result.Result {
	r := e.memory.reportUnreadable()
	if e.store.Exists() || e.options.Watch {
		e.publish(ctx, r)
	}
	return r
}

func (e *Engine) publish(ctx context.Context, r *result.Result) {
	var events sync.WaitGroup
	events.Go(func() { e.actor.SendEvents(ctx, r.Outcomes) })
	r.Err = e.actor.SaveRecord(ctx, e.memory.record)
	events.Wait()
	if r.Err != nil {
		r.Outlook |= result.OutlookOf(plan.BlockerOf(r.Err))
		r.Schedule(result.Prune, result.Next{Retry: true})
	}
}
