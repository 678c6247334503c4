package daemon

import (
	"context"
	"errors"
	"slices"
	"time"

	"channeld.io/channeld/internal/reconcile"
	"channeld.io/channeld/pkg/manifest"
)

const (
	// maxRetries is how often a command tries again after a failure that may pass.
	maxRetries = 5
	// grace is how long a command that was not asked to wait gives a deleted
	// object to go, where something else depends on that.
	grace = 10 * time.Second
	// longestPoll bounds the time between two passes of a command that waits.
	longestPoll = time.Second
)

// ErrTimedOut is the error of a result for which the time ran out.
var ErrTimedOut = errors.New("timed out")

// Convergence runs passes until another would gain nothing.
type Convergence struct {
	// Pass runs one. retry asks it to try again what has failed or is held.
	Pass func(ctx context.Context, retry bool) *reconcile.Result
	// Changed, if not nil, receives when the next pass is worth running.
	Changed <-chan struct{}
	// Wait also waits for objects to be healthy, or gone.
	Wait bool
	// Finish waits up to Timeout, and not only briefly, for what a delete depends on.
	Finish  bool
	Timeout time.Duration
	// Waiting, if set, is shown each result after which there is a wait.
	Waiting func(*reconcile.Result)
}

// Converge returns the last pass's result, with the changes of all before it.
func (c Convergence) Converge(ctx context.Context) *reconcile.Result {
	began := time.Now()
	var changes []reconcile.Outcome
	progress, retries, retry := began, 0, false
	for round := 0; ; round++ {
		result := c.Pass(ctx, retry)
		for _, outcome := range result.Outcomes {
			if outcome.Action.Changes() {
				changes, progress = append(changes, outcome), time.Now()
			}
		}
		pause := min(50*time.Millisecond<<min(round, 8), longestPoll)
		switch retry = false; {
		case ctx.Err() != nil:
			return merged(result, changes)
		case result.Again && result.Err == nil:
			pause = 0
		case result.Transient && retries < maxRetries:
			pause, retry = 50*time.Millisecond<<retries, true
			retries++
		case !c.worthWaiting(result, time.Since(progress)):
			return merged(result, changes)
		case c.Changed == nil:
			retry = true
		default:
			pause = min(time.Until(result.Next), c.Timeout-time.Since(began), grace)
		}
		if time.Since(began) >= c.Timeout {
			result.Err = errors.Join(result.Err, ErrTimedOut)
			return merged(result, changes)
		}
		if c.Waiting != nil && pause > 0 {
			c.Waiting(result)
		}
		select {
		case <-ctx.Done():
		case <-c.Changed:
		case <-time.After(pause):
		}
	}
}

func (c Convergence) worthWaiting(result *reconcile.Result, idle time.Duration) bool {
	switch {
	case result.Err != nil:
		return false
	case result.Gated || result.Finishing && (c.Finish || c.Wait || idle < grace):
		return true
	}
	return c.Wait && !result.Hopeless && (result.Transient || result.Unserved || result.Count(reconcile.Unready, reconcile.Terminating) > 0)
}

// merged puts the changes of all passes in place of the last one's, each object once.
func merged(last *reconcile.Result, changes []reconcile.Outcome) *reconcile.Result {
	type key struct {
		id   manifest.ID
		gone bool
	}
	seen := map[key]bool{}
	changes = slices.DeleteFunc(changes, func(o reconcile.Outcome) bool {
		k := key{o.Object, o.Action == reconcile.Deleted}
		defer func() { seen[k] = true }()
		return seen[k]
	})
	rest := slices.DeleteFunc(last.Outcomes, func(o reconcile.Outcome) bool {
		return o.Action.Changes() || o.Action == reconcile.Unchanged && seen[key{id: o.Object}]
	})
	last.Outcomes = slices.Concat(changes, rest)
	return last
}
