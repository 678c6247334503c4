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

// stuckAfter is how long passes may run with none ending before the daemon counts as
// dead. Every request has a far shorter timeout.
const stuckAfter = 15 * time.Minute

// leader starts the passes that the queue asks for, while the Lease is held.
type leader struct {
	engine   *reconcile.Engine
	follower *Follower
	// report is given each result, one at a time.
	report func(*result.Result, time.Duration)
	news   chan struct{}

	mu    sync.Mutex
	queue *queue
	// moved is when a pass last ended, or one started with none running.
	moved time.Time
}

// run returns when ctx has ended, and every pass with it.
func (l *leader) run(ctx context.Context, hangups <-chan os.Signal) {
	var running sync.WaitGroup
	defer running.Wait()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		for _, w := range l.take(timer) {
			running.Go(func() { l.do(ctx, w) })
		}
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			running.Go(func() { l.reload(ctx, true) })
		case <-l.follower.changed:
			l.notify(result.NewRevision)
		case <-l.news:
		case <-timer.C:
		}
	}
}

// take also sets the timer for the next time that something is due.
func (l *leader) take(timer *time.Timer) []work {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if l.queue.running == 0 {
		l.moved = now
	}
	passes := l.queue.take(now)
	timer.Stop()
	if at, due := l.queue.wake(now); due {
		timer.Reset(at.Sub(now))
	}
	return passes
}

func (l *leader) do(ctx context.Context, w work) {
	began := time.Now()
	r := &result.Result{Idle: true}
	switch {
	case w.has(result.FullPass):
		l.reload(ctx, false)
	case w.has(result.Reload):
		l.follower.reload(ctx, source.Poll)
	case w.has(result.Look):
		l.follower.lookNow(source.Deep)
	default:
		r = l.engine.Pass(ctx, reconcile.Request{
			Revision: l.follower.latest.Load(),
			Subjects: w.subjects,
			Retry:    w.retry,
			Fresh:    w.fresh,
			Full:     w.full,
		})
	}
	if ctx.Err() == nil && (!r.Idle || r.Err != nil) {
		l.report(r, time.Since(began))
	}
	l.update(func(q *queue) {
		l.moved = time.Now()
		q.done(w, r, l.moved)
	})
}

// reload reads the source, and then asks for a pass of everything.
func (l *leader) reload(ctx context.Context, full bool) {
	l.follower.reload(ctx, source.Deep)
	l.update(func(q *queue) { q.addFresh(full) })
}

func (l *leader) notify(subject result.Subject) {
	l.update(func(q *queue) { q.add(subject) })
}

func (l *leader) update(change func(*queue)) {
	l.mu.Lock()
	change(l.queue)
	l.mu.Unlock()
	parallel.Signal(l.news)
}

// stuck reports whether passes have stopped ending.
func (l *leader) stuck(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.queue.running > 0 && now.Sub(l.moved) > stuckAfter
}
