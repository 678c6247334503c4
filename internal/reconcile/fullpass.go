package reconcile

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/addon"
	"channeld.io/channeld/internal/reconcile/arrival"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/queue"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
)

// fullPassEvery bounds the life of drift that the digest of an object's fields cannot show.
const fullPassEvery = time.Hour

// fullPass takes the channel through one full pass at a time: a sweep, and then a turn in which each addon applies
// even what seems unchanged.
type fullPass struct {
	channel *channel
	// wanted is set if a full pass has to begin as soon as it can.
	wanted bool

	// began is zero unless a full pass is running. resync is the value of the resync control at that time.
	began  time.Time
	resync string
	// swept is when the sweep ended, and unfinished are the labels of the addons that have not finished since.
	swept      time.Time
	unfinished sets.Set[string]
}

// nextFullPass returns when a full pass is due. resync is the value of the resync control.
func nextFullPass(state *record.State, resync string, now time.Time) time.Time {
	// A clock that has been set back must not put the full pass off.
	if resync != "" && resync != state.Resynced || state.FullPass.After(now.Add(fullPassEvery)) {
		return now
	}
	return state.FullPass.Add(fullPassEvery)
}

func (f *fullPass) dueAt(now time.Time) time.Time {
	e := f.channel.env
	return nextFullPass(e.Latest().Record.State(), e.Controls().Resync, now)
}

func (f *fullPass) noteArrival(request Request) {
	now := time.Now()
	f.wanted = f.wanted || request.Full || request.Fresh && f.began.IsZero() && !f.dueAt(now).After(now)
	f.beginIfWanted(now)
}

// beginIfWanted otherwise asks for the source to be read when the next full pass is due.
func (f *fullPass) beginIfWanted(now time.Time) {
	c := f.channel
	switch {
	case !f.began.IsZero():
	case f.wanted:
		*f = fullPass{channel: c, began: now, resync: c.env.Controls().Resync}
		c.queue.Add(result.Sweep, queue.Want{})
	default:
		c.schedule(result.FullPass, result.Next{At: f.dueAt(now)})
	}
}

func (f *fullPass) start(ctx context.Context, snapshot *env.Snapshot) {
	c := f.channel
	if !c.queue.IsDue(result.Sweep) {
		return
	}
	c.queue.Start(result.Sweep)
	c.launch(result.Sweep, func() func() result.Next {
		notices, err := arrival.Sweep(ctx, c.env, snapshot)
		return func() result.Next {
			f.finishSweep(notices, err)
			return result.Next{}
		}
	})
}

func (f *fullPass) finishSweep(notices []string, err error) {
	c := f.channel
	if err != nil {
		*f = fullPass{channel: c, wanted: true}
		c.reporter.noteFailure(err)
		c.schedule(result.Everything, result.Next{Retry: true})
		return
	}
	c.queue.Forget(result.Everything)
	snapshot := c.env.Latest()
	strays := live.AddonLabels(snapshot.Desired.Leftovers(c.env.Cache.Own()))
	snapshot.Record.Edit(func(state *record.State) { c.env.Cover(state, snapshot.Desired, strays) })
	c.journal.SetNotices(notices)
	c.reporter.noteArrival(false)
	c.prunes.add(queue.Want{Full: true}, strays...)
	f.swept, f.unfinished = time.Now(), c.crew.addAll(queue.Want{Full: true})
}

func (f *fullPass) noteReport(label string, report *addon.Report) {
	if report.FinishedFullPass {
		f.unfinished.Delete(label)
	}
}

// end enters the full pass in the record if it is over, and reports whether it is. It does not wait for addons that
// have stalled.
func (f *fullPass) end(now time.Time) bool {
	c := f.channel
	if f.swept.IsZero() || c.queue.IsBusy(result.Prune) && len(f.unfinished) == 0 && now.Sub(f.swept) < stallTimeout {
		return false
	}
	work := queue.Work{Began: f.swept, LastSuccess: c.traffic.LastSuccess()}
	if len(f.unfinished) > 0 && (queue.Waiter{}).GoAt(work, stallTimeout).After(now) {
		return false
	}
	c.journal.EndFullPass(f.began, f.resync)
	*f = fullPass{channel: c, wanted: f.wanted}
	f.beginIfWanted(now)
	return true
}
