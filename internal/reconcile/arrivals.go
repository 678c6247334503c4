package reconcile

import (
	"context"
	"time"

	"channeld.io/channeld/internal/reconcile/arrival"
	"channeld.io/channeld/internal/reconcile/queue"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/pkg/cluster"
)

// arrivals gives the channel's observer its turns.
type arrivals struct {
	channel  *channel
	observer *arrival.Observer

	// wanted is what has been asked for since the last arrival that succeeded. Its Revision stays.
	wanted Request
	// catalog is what the cluster served at the last arrival.
	catalog *cluster.Catalog
	// err is why the last arrival has failed.
	err error
}

func (a *arrivals) start(ctx context.Context) {
	c := a.channel
	if want, due := c.queue.Take(result.Everything); due {
		c.offer(Request{Everything: true, Retry: want.Retry})
	}
	// A save has found somebody else's record.
	if draft := c.draft.Load(); draft != nil && draft.Replaced() && a.err == nil && !c.queue.IsBusy(result.Arrival) {
		c.offer(Request{Everything: true})
	}
	if !c.queue.IsDue(result.Arrival) {
		return
	}
	request := a.wanted.and(Request{Retry: c.queue.Start(result.Arrival).Retry})
	a.wanted = Request{Revision: request.Revision}
	c.launch(result.Arrival, func() func() result.Next {
		seen := a.observer.Observe(ctx, arrival.Request{
			Revision:   request.Revision,
			Everything: request.Everything,
			Retry:      request.Retry,
			Rewatch:    request.Fresh,
		})
		return func() result.Next { return a.finish(request, seen) }
	})
}

func (a *arrivals) finish(request Request, seen arrival.Observation) result.Next {
	c := a.channel
	if seen.Draft != nil && seen.Draft != c.draft.Load() {
		c.useDraft(seen.Draft)
	}
	var committed arrival.Committed
	if seen.Err == nil && seen.Arrival != nil {
		committed, seen.Err = seen.Arrival.Commit()
	}
	if a.err = seen.Err; a.err != nil {
		a.wanted = request.and(a.wanted)
		c.reporter.noteFailure(a.err)
		return result.Next{Retry: true}
	}
	if seen.Unreadable != nil {
		c.reporter.noteUnreadable(seen.Unreadable)
		return result.Next{}
	}

	a.catalog = seen.Catalog
	c.reporter.noteArrival(seen.Arrival != nil)
	if seen.Arrival != nil {
		c.journal.SetNotices(seen.Arrival.Notices)
	}
	c.prunes.noteArrival(committed, request.Retry)
	c.crew.noteArrival(committed.Changed)
	if request.Everything {
		c.crew.addAll(queue.Want{Retry: request.Retry})
	}
	c.fullPass.noteArrival(request)
	c.schedule(result.Everything, result.Next{At: c.env.Controls().NextExpiry(time.Now())})
	return result.Next{}
}
