package reconcile

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/addon"
	"channeld.io/channeld/internal/reconcile/journal"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/prune"
	"channeld.io/channeld/internal/reconcile/queue"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source/revision"
)

const (
	// repairTimeout is how long a pass without a revision waits for work that is slow. It is short, because the record
	// calls an addon Ready until the pass has told it of a repair that is under way.
	repairTimeout = 250 * time.Millisecond
	// betweenPasses is the least time between the results of a daemon.
	betweenPasses = 20 * time.Millisecond
)

// reporter collects the news of a pass, and ends the pass when the channel has come to rest.
type reporter struct {
	channel *channel
	library *rollback.Library
	waiter  queue.Waiter
	news

	// reply is where a command waits for the result, and interrupted is its result if the engine has stopped.
	reply       chan<- *result.Result
	interrupted *result.Result
}

// news is what has happened since the last result.
type news struct {
	// began is when the first turn began, and hasNews is set once a turn has ended.
	began   time.Time
	hasNews bool
	pass    journal.Pass
	// unreadable is the revision, if the source has never been readable.
	unreadable *revision.Revision
	reload     result.Next
	outlook    result.Outlook
	err        error
	// mustSave is set if the record has news that cannot wait.
	mustSave bool
}

// isWanted reports whether anybody wants a result now.
func (r *reporter) isWanted() bool { return r.channel.isDaemon() || r.reply != nil }

func (r *reporter) noteWork(now time.Time) {
	if r.began.IsZero() {
		r.began = now
	}
}

func (r *reporter) noteArrival(isNew bool) {
	r.hasNews, r.mustSave, r.pass.Whole = true, true, true
	r.pass.Arrived, r.unreadable = r.pass.Arrived || isNew, nil
}

func (r *reporter) noteUnreadable(unreadable *revision.Revision) {
	r.hasNews, r.mustSave, r.unreadable = true, true, unreadable
}

func (r *reporter) noteFailure(err error) { r.hasNews, r.err = true, cmp.Or(r.err, err) }

func (r *reporter) noteReport(label string, report *addon.Report) {
	r.noteAddons(report.Changes, label)
	r.err, r.reload = cmp.Or(r.err, report.Err), r.reload.And(report.Reload)
	// An addon that is done must not have its news held back for long by an addon that is slow.
	if !report.Writing && (len(report.Changes) > 0 || !r.pass.Whole) {
		r.waiter.Want(time.Now())
	}
	if !r.isWanted() {
		r.channel.driver.Notify(result.Subject(label))
	}
}

func (r *reporter) notePrune(report prune.Report, touched []string) {
	r.noteAddons(report.Pruned.Changes, touched...)
	r.pass.Pruned, r.pass.Removed = true, r.pass.Removed || len(report.Pruned.Changes) > 0
	r.reload.Retry = r.reload.Retry || report.SourceChanged
	if len(report.Pruned.Changes) > 0 {
		r.waiter.Want(time.Now())
	}
}

func (r *reporter) noteAddons(changes []result.Outcome, labels ...string) {
	r.hasNews = true
	r.pass.Changes = append(r.pass.Changes, changes...)
	if r.pass.Labels == nil {
		r.pass.Labels = sets.New[string]()
	}
	r.pass.Labels.Insert(labels...)
}

// endPass ends the pass, if the channel has come to rest or the rest has taken too long. If the pass has to wait,
// endPass returns until when.
func (r *reporter) endPass(ctx context.Context, now time.Time) time.Time {
	c := r.channel
	if _, due := c.queue.Take(result.Record); due {
		r.hasNews, r.mustSave = true, true
	}
	if !r.hasNews || !r.isWanted() {
		return time.Time{}
	}
	if at, may := r.mayEnd(now); !may {
		return at
	}
	r.waiter.Went(now)
	ended, outcome := r.news, r.result(now)
	r.news = news{}
	r.publish(ctx, ended, outcome)
	return time.Time{}
}

func (r *reporter) mayEnd(now time.Time) (at time.Time, may bool) {
	c, timeout := r.channel, stallTimeout
	if !c.isDaemon() {
		// A command's result is whole, unless an arrival has failed.
		if c.queue.IsBusy(result.Arrival, result.Sweep) || c.queue.IsRunning(result.Prune) {
			return time.Time{}, false
		}
	} else if earliest := r.waiter.Last.Add(betweenPasses); now.Before(earliest) {
		return earliest, false
	} else if !r.pass.Whole {
		timeout = repairTimeout
	}
	return c.mayGoAhead(r.waiter, c.workUnderWay(func(result.Subject) bool { return true }), timeout)
}

// result enters the pass in the journal.
func (r *reporter) result(now time.Time) *result.Result {
	c, snapshot := r.channel, r.channel.env.Latest()
	err := cmp.Or(c.arrivals.err, r.err)
	switch {
	case r.unreadable != nil && err == nil:
		return c.journal.WriteUnreadable(c.draft.Load(), r.unreadable)
	case snapshot == nil && err == nil:
		return &result.Result{}
	case snapshot == nil || snapshot.Record.Replaced() || err != nil && !c.isDaemon() && len(r.pass.Labels) == 0:
		return result.Unfinished(cmp.Or(err, record.ErrReplaced), r.pass.Changes...)
	}
	outcome := c.journal.Write(r.pass, c.arrivals.catalog, c.crew.standing)
	outcome.Full, outcome.Outlook = c.fullPass.end(now), outcome.Outlook|r.outlook
	outcome.Schedule(result.Reload, r.reload)
	if outcome.Err = err; err != nil {
		outcome.Outlook |= result.OutlookOf(plan.BlockerOf(err))
	}
	r.followUp(outcome)
	return outcome
}

// followUp asks for the turns that a pass has made worthwhile, and tidies up after the pass.
func (r *reporter) followUp(outcome *result.Result) {
	c, snapshot := r.channel, r.channel.env.Latest()
	isProgress := func(change result.Outcome) bool { return change.Action != result.Repaired }
	if slices.ContainsFunc(r.pass.Changes, isProgress) {
		for _, label := range c.crew.failing() {
			outcome.Schedule(result.Subject(label), result.Next{Retry: true, RetryNow: true})
			c.schedule(result.Subject(label), result.Next{RetryNow: true})
		}
	}
	for _, label := range outcome.Reword {
		c.schedule(result.Subject(label), result.Next{At: outcome.RewordAt})
	}
	// A command must not take an addon for done whose worker is still in its turn.
	for subject := range c.began {
		if label := string(subject); subject.IsAddon() && !c.isDaemon() {
			reason := "waits for an answer from the API server"
			name := snapshot.Record.State().NameOf(label)
			unknown := result.UnknownSummary(nil, name, reason)
			outcome.Outcomes, outcome.Outlook = append(outcome.Outcomes, unknown.Outcomes...), outcome.Outlook|unknown.Outlook
		}
	}
	c.crew.dismiss(r.pass.Labels)
	// An arrival or a sweep that is running may have begun to track kinds that are in no record yet.
	if (r.pass.Whole || r.pass.Pruned) && !c.queue.IsBusy(result.Arrival, result.Sweep) {
		c.env.Cache.Retain(snapshot.Record.State().Scope())
	}
}
