package reconcile

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
)

// publish tells the record and the Events of a result, and then hands the result to the driver. It does so in the
// background, so a slow Event delays no turn and no other result.
func (r *reporter) publish(ctx context.Context, ended news, outcome *result.Result) {
	c, draft, reply := r.channel, r.channel.draft.Load(), r.reply
	r.reply = nil
	save := r.shouldSave(ended, outcome)
	c.env.Tasks.Go(func() {
		var events sync.WaitGroup
		var err error
		if draft != nil && (ended.unreadable == nil || save) {
			events.Go(func() { c.env.Writer.SendEvents(ctx, outcome.Outcomes) })
		}
		if save {
			err = c.env.Writer.SaveRecord(ctx, draft, nil)
		}
		if save && err == nil && ended.unreadable == nil {
			r.library.Sweep(ctx, draft, outcome.Full)
		}
		events.Wait()
		c.post(func() {
			if save {
				r.noteSaved(outcome, err)
			}
			if reply != nil {
				reply <- outcome
			} else if ctx.Err() == nil {
				c.driver.Report(outcome, r.totals(), time.Since(cmp.Or(ended.began, time.Now())))
			}
		})
	})
}

// shouldSave reports whether the record is saved now. If the news can wait and the record has just been written,
// shouldSave asks for a later save instead. Otherwise a workload whose health flaps would have the whole record
// rewritten at each flap.
func (r *reporter) shouldSave(ended news, outcome *result.Result) bool {
	c := r.channel
	switch draft := c.draft.Load(); {
	case draft == nil || draft.Replaced():
		return false
	case ended.unreadable != nil && c.arrivals.err == nil:
		return c.env.Store.Exists() || c.env.Watch // A mistyped path must not leave a record behind.
	case c.env.Latest() == nil:
		return false
	}
	// Bad news never waits, so that the record never calls an addon Ready that is not.
	isNews := func(o result.Outcome) bool { return !o.Known }
	if !c.isDaemon() || ended.mustSave || outcome.Full || slices.ContainsFunc(outcome.Outcomes, isNews) {
		return true
	}
	restsUntil := c.env.Store.RestsUntil()
	if restsUntil.After(time.Now()) {
		c.schedule(result.Record, result.Next{At: restsUntil})
		return false
	}
	return true
}

// noteSaved takes in the outcome of a save. Saves overlap, so a success never cancels the retry of another save.
func (r *reporter) noteSaved(outcome *result.Result, err error) {
	if err == nil {
		r.channel.queue.ResetBackoff(result.Record)
		return
	}
	outcome.Err = cmp.Or(outcome.Err, err)
	outcome.Outlook |= result.OutlookOf(plan.BlockerOf(err))
	r.channel.schedule(result.Record, result.Next{Retry: true})
}

func (r *reporter) totals() Totals {
	state := cmp.Or(r.channel.knownState(), &record.State{})
	held, failed := r.channel.journal.Ledger().Totals()
	return Totals{Addons: state.Addons, Held: held, Failed: failed, Revision: state.Revision}
}
