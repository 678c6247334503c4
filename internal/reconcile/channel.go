package reconcile

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"channeld.io/channeld/internal/base/mailbox"
	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/arrival"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/journal"
	"channeld.io/channeld/internal/reconcile/prune"
	"channeld.io/channeld/internal/reconcile/queue"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/internal/reconcile/write"
	"channeld.io/channeld/internal/record"
)

// stallTimeout is how long a prune, or the result of a revision, waits for an addon that is slow.
const stallTimeout = 3 * time.Second

// channel decides what happens when. All its fields belong to the goroutine of run, except where a comment says
// otherwise. Other goroutines reach it through post.
type channel struct {
	env     *env.Env
	driver  Driver
	traffic *write.Traffic
	queue   *queue.Queue
	journal *journal.Journal

	arrivals *arrivals
	crew     *crew
	prunes   *prunes
	fullPass *fullPass
	reporter *reporter

	// began holds when each turn that is running began.
	began map[result.Subject]time.Time
	// notified, once set, replaces record.State.Notified, also in a record that is read later.
	notified map[string]string

	// These fields are safe for any goroutine.
	events mailbox.Box[func()]
	news   chan struct{}
	draft  atomic.Pointer[record.Draft]
	moved  atomic.Pointer[time.Time]
}

func newChannel(connection *live.Connection, options env.Options, driver Driver) *channel {
	c := &channel{
		driver:  driver,
		traffic: &write.Traffic{},
		queue:   queue.New(),
		began:   map[result.Subject]time.Time{},
		news:    make(chan struct{}, 1),
	}
	c.env = newEnv(connection, options, c)
	c.journal = journal.New(c.env)
	library := rollback.NewLibrary(c.env)
	c.arrivals = &arrivals{channel: c, observer: arrival.NewObserver(c.env, library)}
	c.crew = newCrew(c, library)
	c.prunes = &prunes{channel: c, pruner: prune.New(c.env)}
	c.fullPass = &fullPass{channel: c}
	c.reporter = &reporter{channel: c, library: library}
	options.Rendering.Record.Follow(c.knownState)
	return c
}

// isDaemon reports whether the channel begins passes by itself.
func (c *channel) isDaemon() bool { return c.driver.Report != nil }

// post has the channel's goroutine call a function. It never blocks.
func (c *channel) post(event func()) {
	c.events.Post(event)
	parallel.Signal(c.news)
}

func (c *channel) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		c.takeEvents()
		timer.Stop()
		if next := c.advance(ctx, time.Now()); !next.IsZero() {
			timer.Reset(time.Until(next))
		}
		select {
		case <-ctx.Done():
		case <-c.news:
		case <-timer.C:
		}
	}
	c.env.Tasks.Wait()
	c.takeEvents()
	changes := slices.Concat(c.reporter.pass.Changes, c.crew.lastChanges())
	c.reporter.interrupted = result.Unfinished(context.Cause(ctx), changes...)
}

func (c *channel) takeEvents() {
	for _, event := range c.events.Take() {
		event()
	}
}

// advance starts every turn that can start, in the order of a pass. It returns when it should be called again even if
// nothing happens, or the zero time.
func (c *channel) advance(ctx context.Context, now time.Time) time.Time {
	c.queue.Advance(now)
	for _, subject := range []result.Subject{result.Reload, result.FullPass} {
		if _, due := c.queue.Take(subject); due {
			c.driver.Notify(subject)
		}
	}
	var next result.Next
	c.arrivals.start(ctx)
	// Nothing is written for a record that somebody has replaced, until an arrival has read the new record.
	if snapshot := c.env.Latest(); snapshot != nil && !snapshot.Record.Replaced() {
		c.fullPass.start(ctx, snapshot)
		c.crew.start(ctx, snapshot)
		next.At = c.prunes.start(ctx, snapshot, now)
	}
	next = next.And(result.Next{At: c.reporter.endPass(ctx, now)})
	if c.queue.IsDue(result.Arrival) || c.queue.IsDue(result.Sweep) {
		parallel.Signal(c.news) // The end of the pass has asked for them.
	}
	return next.And(result.Next{At: c.queue.NextTime()}).At
}

// launch runs a subject's turn in a goroutine. work makes the requests. The function that it returns is called by the
// channel's goroutine, takes in the outcome, and says when the subject needs its next turn.
func (c *channel) launch(subject result.Subject, work func() (finish func() result.Next)) {
	now := time.Now()
	c.began[subject] = now
	c.moved.CompareAndSwap(nil, &now)
	c.reporter.noteWork(now)
	c.env.Tasks.Go(func() {
		finish := work()
		c.post(func() {
			delete(c.began, subject)
			if c.moved.Store(new(time.Now())); len(c.began) == 0 {
				c.moved.Store(nil)
			}
			c.queue.Done(subject, c.ifDaemon(finish()), time.Now())
		})
	})
}

// schedule asks for a later turn.
func (c *channel) schedule(subject result.Subject, next result.Next) {
	c.queue.Schedule(subject, c.ifDaemon(next), time.Now())
}

// ifDaemon drops a request for a later turn unless this is a daemon. A command decides by itself, from the result of
// a pass, whether it wants another.
func (c *channel) ifDaemon(next result.Next) result.Next {
	if !c.isDaemon() {
		return result.Next{}
	}
	return next
}

// workUnderWay describes the turns that are running, for which include is true, and the applies that are under way.
func (c *channel) workUnderWay(include func(result.Subject) bool) queue.Work {
	work := queue.Work{Began: c.crew.youngestWrite(), LastSuccess: c.traffic.LastSuccess()}
	for subject, began := range c.began {
		if include(subject) && began.After(work.Began) {
			work.Began = began
		}
	}
	return work
}

// mayGoAhead reports whether a prune or a result has waited long enough for some work. If it has not, mayGoAhead
// also returns when it will have.
func (c *channel) mayGoAhead(waiter queue.Waiter, work queue.Work, timeout time.Duration) (at time.Time, may bool) {
	// A diff must be whole, however slow the server is.
	if !c.env.Writes() {
		return time.Time{}, work.Began.IsZero()
	}
	// Nobody sees a command's result before its end, so a command waits for as long as there is progress.
	if !c.isDaemon() {
		waiter = queue.Waiter{}
	}
	if at = waiter.GoAt(work, timeout); at.After(time.Now()) {
		return at, false
	}
	return time.Time{}, true
}

func (c *channel) offer(request Request) {
	c.arrivals.wanted = c.arrivals.wanted.and(request)
	c.env.Offered.Store(c.arrivals.wanted.Revision)
	c.queue.Add(result.Arrival, queue.Want{})
}

// useDraft goes on from a record that has just been read.
func (c *channel) useDraft(draft *record.Draft) {
	c.draft.Store(draft)
	c.journal.Reset(draft.State())
	if c.notified != nil {
		draft.Edit(func(state *record.State) { state.Notified = c.notified })
	}
}

func (c *channel) noteNotified(told map[string]string) {
	c.notified = told
	if draft := c.draft.Load(); draft != nil {
		draft.Edit(func(state *record.State) { state.Notified = told })
		c.queue.Add(result.Record, queue.Want{})
	}
}

// knownState returns the draft of the record, or nil if the record has yet to be read. Any goroutine may call it.
func (c *channel) knownState() *record.State {
	if draft := c.draft.Load(); draft != nil && !draft.Replaced() {
		return draft.State()
	}
	return nil
}
