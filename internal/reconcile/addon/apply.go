package addon

import (
	"context"
	"slices"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/release"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// apply is a step that is to be sent, with the write that stands for it in the object's history.
type apply struct {
	step  plan.Step
	write *plan.Write
}

// apply hands the writes of a plan to a batch. It returns the plan that it has acted on, and whether that plan is out
// of date now.
func (t *turn) apply(ctx context.Context, p planned) (_ planned, outdated bool) {
	// An object that the cache lacks may only lack the channel's label, so the server is asked first.
	lookups := t.job.Lookups.Of(ctx, t.unknownObjects(p))
	lookedUp := true
	for id, found := range lookups {
		lookedUp = lookedUp && found.Err == nil
		t.noteLookup(id, found)
	}
	if len(lookups) > 0 {
		p = t.plan()
	}
	release.Enter(t.Turn, p.releases, lookedUp)

	var applies []apply
	for _, step := range p.Steps {
		found, asked := lookups[step.Object.ID]
		switch {
		case !step.Intent.Writes() && !step.HeldBack:
		case t.Cache.Object(step.Object.ID) == nil && found.Err != nil:
			t.worker.objects.edit(step.Object.ID, func(history *plan.History) {
				*history = history.AfterFailure(step, env.FailureOf(found.Err), nil)
			})
		case step.HeldBack:
		case t.Cache.Object(step.Object.ID) == nil && !asked: // It has vanished just now, and gets another turn.
		default:
			if claimed, ok := t.worker.objects.claim(step); ok {
				applies = append(applies, claimed)
			}
		}
	}
	t.send(ctx, t.coveredByRecord(ctx, applies))
	begins := slices.ContainsFunc(p.releases, func(decision release.Decision) bool { return decision.Begins })
	return p, len(applies)+len(lookups) > 0 || begins
}

// unknownObjects returns the objects that the cache lacks, and whose step rests on that.
func (t *turn) unknownObjects(p planned) (ids []manifest.ID) {
	begins := slices.ContainsFunc(p.releases, func(decision release.Decision) bool { return decision.Begins })
	for _, step := range p.Steps {
		matters := step.Intent.Writes() || t.Retry && step.Live != nil || begins && step.HeldBack
		if matters && t.Cache.Object(step.Object.ID) == nil {
			ids = append(ids, step.Object.ID)
		}
	}
	return ids
}

func (t *turn) noteLookup(id manifest.ID, found live.Lookup) {
	if found.Err != nil {
		return
	}
	if found.Object != nil && found.Object.Labels[manifest.ChannelLabel] == t.Channel {
		t.Cache.Wrote(found.Object) // The watch is behind.
		found.Object = nil
	}
	t.worker.objects.edit(id, func(history *plan.History) { history.Unlabelled = found.Object })
}

// coveredByRecord saves the record if the applies need that: whatever they create must be found again after a crash
// at any instant. It returns the applies that may go ahead. If the record cannot be written, those are the applies
// that the stored record covers already, because they may be the fix for the webhook that refuses the record.
func (t *turn) coveredByRecord(ctx context.Context, applies []apply) []apply {
	history := t.Record.State().Brakes
	uncovered := func(stored *record.State) func(apply) bool {
		historySaved := stored != nil && brakes.Survives(history, stored.Brakes)
		return func(a apply) bool {
			// A new object would hide from the brakes what the revision has found.
			arrives := a.step.Intent == plan.Create || a.step.Intent == plan.Adopt
			return !result.Covered(stored, a.step) || arrives && !historySaved
		}
	}
	suffices := func(stored *record.State) bool { return !slices.ContainsFunc(applies, uncovered(stored)) }
	if suffices(t.Store.Saved()) {
		return applies
	}
	err := t.Writer.SaveRecord(ctx, t.Record, suffices)
	if err == nil {
		return applies
	}
	isUncovered := uncovered(t.Store.Saved())
	for _, a := range applies {
		if isUncovered(a) {
			t.worker.objects.answers.Post(answer{apply: a, err: err, cached: t.Cache.Object(a.step.Object.ID)})
		}
	}
	return slices.DeleteFunc(slices.Clone(applies), isUncovered)
}

// send starts a batch, which wakes the worker when it has ended.
func (t *turn) send(ctx context.Context, applies []apply) {
	if len(applies) == 0 {
		return
	}
	work := newBatch(ctx, t.Turn, &t.worker.objects.answers).work(applies)
	t.laneTaken = true
	// The applies may take minutes, and must not keep the turn's lookups and report in memory.
	lane, wake := t.job.Lane, t.Wake
	t.Tasks.Go(func() {
		lane.Run(ctx, work)
		wake()
	})
}
