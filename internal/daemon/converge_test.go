package daemon

import (
	"errors"
	"testing"
	"time"

	"channeld.io/channeld/internal/base/backoff"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
)

func TestWhenACommandRunsAnotherPass(t *testing.T) {
	const never = -1
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	needs := func(blockers ...plan.Blocker) result.Result {
		return result.Result{Outlook: result.OutlookOf(blockers...)}
	}
	asks := func(next result.Next, blockers ...plan.Blocker) result.Result {
		r := needs(blockers...)
		r.Schedule("a", next)
		return r
	}
	unready := result.Result{Outcomes: []result.Outcome{{Action: result.Unready}}}
	for name, test := range map[string]struct {
		options Convergence
		last    result.Result
		past    attempts
		idle    time.Duration
		pause   time.Duration
	}{
		"all is done": {
			pause: never,
		},
		"a way has been cleared": {
			last: asks(result.Next{Now: true}),
		},
		"reruns gain nothing": {
			last:  asks(result.Next{Now: true}),
			past:  attempts{reruns: maxReruns},
			pause: never,
		},
		"a failure may pass": {
			last:  needs(plan.NeedsRetry),
			pause: backoff.Shortest,
		},
		"it has not passed": {
			last:  needs(plan.NeedsRetry),
			past:  attempts{retries: maxRetries},
			pause: never,
		},
		"it has not passed, with --wait": {
			options: Convergence{Wait: true},
			last:    needs(plan.NeedsRetry),
			past:    attempts{retries: maxRetries},
			pause:   backoff.Poll(1),
		},
		"only a person can help": {
			options: Convergence{Wait: true},
			last:    needs(plan.NeedsPerson, plan.NeedsKind),
			pause:   never,
		},
		"the pass has failed for good": {
			last:  *result.Unfinished(errors.New("forbidden")),
			pause: never,
		},
		"unready": {
			last:  unready,
			pause: never,
		},
		"unready, with --wait": {
			options: Convergence{Wait: true},
			last:    unready,
			pause:   backoff.Poll(1),
		},
		"a watch will tell of a dependency": {
			options: Convergence{Watching: true},
			last:    needs(plan.NeedsDependency),
			pause:   grace,
		},
		"the prune delay": {
			options: Convergence{Watching: true},
			last:    asks(result.Next{At: now.Add(time.Second)}, plan.NeedsTime),
			pause:   time.Second,
		},
		"a deletion": {
			last:  needs(plan.NeedsDeletion),
			pause: backoff.Poll(1),
		},
		"a deletion that hangs": {
			last:  needs(plan.NeedsDeletion),
			idle:  grace,
			pause: never,
		},
		"a deletion that uninstall waits for": {
			options: Convergence{Finish: true},
			last:    needs(plan.NeedsDeletion),
			idle:    grace,
			pause:   backoff.Poll(1),
		},
		"diff does not wait": {
			options: Convergence{NeverWait: true},
			last:    needs(plan.NeedsTime),
			pause:   never,
		},
	} {
		t.Run(name, func(t *testing.T) {
			test.past.progressed = now.Add(-test.idle)
			next, another := test.options.next(&test.last, &test.past, now)
			if !another {
				next.pause = never
			}
			if next.pause != test.pause {
				t.Errorf("the pause is %s, want %s", next.pause, test.pause)
			}
		})
	}
}
