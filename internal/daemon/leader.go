package daemon

import (
	"context"
	"os"
	"sync"
	"time"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/reconcile"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/source"
)

// stuckAfter is how long work may be under way with none of it ending before the daemon counts as dead. Every request
// has a far shorter timeout.
const stuckAfter = 15 * time.Minute

// leader feeds the engine with revisions, while the Lease is held.
type leader struct {
	engine   *reconcile.Engine
	follower *Follower
	// fullPassDue is signalled when the engine wants a full pass.
	fullPassDue chan struct{}
}

// run returns when ctx has ended, and the engine has stopped writing.
func (l *leader) run(ctx context.Context, hangups <-chan os.Signal) {
	var reloads sync.WaitGroup
	defer reloads.Wait()
	defer l.engine.Stop()
	l.offer(reconcile.Request{Everything: true, Fresh: true})
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			reloads.Go(func() { l.reload(ctx, true) })
		case <-l.fullPassDue:
			reloads.Go(func() { l.reload(ctx, false) })
		case <-l.follower.changed:
			l.offer(reconcile.Request{})
		}
	}
}

func (l *leader) offer(request reconcile.Request) {
	request.Revision = l.follower.latest.Load()
	l.engine.Offer(request)
}

// reload reads the source, and then gives everything a turn. full asks for a full pass even if none is due.
func (l *leader) reload(ctx context.Context, full bool) {
	l.follower.reload(ctx, source.PollAll)
	l.offer(reconcile.Request{Everything: true, Fresh: true, Full: full})
}

// notify is reconcile.Driver.Notify.
func (l *leader) notify(subject result.Subject) {
	switch subject {
	case result.FullPass:
		parallel.Signal(l.fullPassDue)
	case result.Push:
		l.follower.requestLoad(source.PollAll)
	default:
		l.follower.requestLoad(source.Poll)
	}
}

// stuck reports whether work has stopped ending.
func (l *leader) stuck(now time.Time) bool {
	moved, busy := l.engine.LastMoved()
	return busy && now.Sub(moved) > stuckAfter
}
