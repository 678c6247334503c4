package daemon

import (
	"context"
	"errors"
	"time"

	"channeld.io/channeld/internal/base/backoff"
	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
)

const (
	// maxRetries is how often a command tries again after a failure that may pass.
	maxRetries = 3
	// maxReruns is how many passes in a row may follow at once with nothing gained.
	maxReruns = 3
	// grace is how long a command that was not asked to wait gives a deleted
	// object to go, where something else depends on that.
	grace = 10 * time.Second
)

// ErrTimedOut is the error of a result for which the time ran out.
var ErrTimedOut = errors.New("timed out")

// Round says how a pass of a command differs from its first.
type Round struct {
	// Retry tries again what has failed or is held, and Reload reads the source first.
	Retry, Reload bool
}

// Convergence runs passes until another would gain nothing.
type Convergence struct {
	Pass func(context.Context, Round) *result.Result
	// Watching is set if Notify is called for every change in the cluster.
	Watching bool
	// NeverWait ends as soon as no pass is worth running at once.
	NeverWait bool
	// Wait also waits for objects to be healthy, or gone.
	Wait bool
	// Finish waits up to Timeout, and not only briefly, for what a delete depends on.
	Finish  bool
	Timeout time.Duration
	// Waiting is shown each result after which there is a wait.
	Waiting func(*result.Result)

	changed chan struct{}
}

// NewConvergence returns one with no options set.
func NewConvergence() *Convergence { return &Convergence{changed: make(chan struct{}, 1)} }

// Notify ends the wait for the next pass.
func (c *Convergence) Notify(result.Subject) { parallel.Signal(c.changed) }

// Converge returns the last pass's result, with the changes of all before it.
func (c *Convergence) Converge(ctx context.Context) *result.Result {
	deadline := time.Now().Add(c.Timeout)
	total, round, past := &result.Result{}, Round{}, attempts{progressed: time.Now()}
	for {
		var progressed bool
		total, progressed = c.Pass(ctx, round).After(total)
		now := time.Now()
		if progressed {
			past.progressed, past.reruns = now, 0
		}
		next, another := c.next(total, &past, now)
		if !another || ctx.Err() != nil {
			return total
		}
		if !c.NeverWait && !now.Before(deadline) {
			total.Err = errors.Join(total.Err, ErrTimedOut)
			return total
		}
		round = next.Round
		if next.pause > 0 {
			c.Waiting(total)
			round.Retry = c.sleep(ctx, min(next.pause, deadline.Sub(now))) && round.Retry
		}
	}
}

// sleep reports whether all of the time has passed.
func (c *Convergence) sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-c.changed:
	case <-time.After(pause):
		return true
	}
	return false
}

// attempts counts what a command has tried so far.
type attempts struct {
	progressed              time.Time
	reruns, retries, pauses int
}

type nextRound struct {
	Round
	pause time.Duration
}

// next decides whether there is another pass, and counts it.
func (c *Convergence) next(last *result.Result, past *attempts, now time.Time) (nextRound, bool) {
	soonest := last.Soonest()
	round := Round{Retry: true, Reload: last.Next[result.Reload].Retry}
	switch {
	case last.Err == nil && (soonest.Now || soonest.RetryNow) && past.reruns < maxReruns:
		past.reruns++
		round.Retry = soonest.RetryNow
		return nextRound{round, 0}, true
	case c.NeverWait:
		return nextRound{}, false
	case c.worthWaiting(last, now.Sub(past.progressed)):
		past.pauses++
		pause := backoff.Poll(past.pauses)
		if c.Watching && !soonest.Retry {
			pause = grace
		}
		if !soonest.At.IsZero() {
			pause = min(pause, soonest.At.Sub(now))
		}
		if round.Reload {
			pause = max(pause, backoff.Delay(past.pauses, time.Second))
		}
		return nextRound{round, pause}, true
	case last.Outlook.Has(plan.NeedsRetry) && past.retries < maxRetries:
		past.retries++
		return nextRound{round, backoff.Delay(past.retries, backoff.Longest)}, true
	}
	return nextRound{}, false
}

func (c *Convergence) worthWaiting(last *result.Result, idle time.Duration) bool {
	switch {
	case last.Err != nil || c.Wait && last.Count(result.Degraded) > 0:
		return false
	case last.Outlook.Has(plan.NeedsAnswer, plan.NeedsDependency, plan.NeedsTime):
		return true
	case last.Outlook.Has(plan.NeedsDeletion) && (c.Finish || c.Wait || idle < grace):
		return true
	case !c.Wait || last.Outlook.Has(plan.NeedsPerson):
		return false
	}
	return last.Outlook.Has(plan.NeedsRetry, plan.NeedsKind) || last.Count(result.Unready, result.Terminating) > 0
}
