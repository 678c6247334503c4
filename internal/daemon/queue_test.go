package daemon

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"channeld.io/channeld/internal/base/backoff"
	"channeld.io/channeld/internal/reconcile/result"
)

// clocked is a queue with a clock that only the test moves.
type clocked struct {
	*testing.T
	queue *queue
	now   time.Time
}

func newClocked(t *testing.T) *clocked {
	return &clocked{t, newQueue(), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
}

func describe(w work) string {
	text := fmt.Sprint(w.subjects)
	for _, flag := range []struct {
		set  bool
		name string
	}{{w.retry, " retry"}, {w.fresh, " fresh"}, {w.full, " full"}} {
		if flag.set {
			text += flag.name
		}
	}
	return text
}

func (c *clocked) takes(want ...string) []work {
	c.Helper()
	passes := c.queue.take(c.now)
	var got []string
	for _, w := range passes {
		got = append(got, describe(w))
	}
	if !slices.Equal(got, want) {
		c.Fatalf("the passes are %s, want %s", strings.Join(got, "; "), strings.Join(want, "; "))
	}
	return passes
}

// wakesAfter also moves the clock there.
func (c *clocked) wakesAfter(want time.Duration) {
	c.Helper()
	at, due := c.queue.wake(c.now)
	if !due || at.Sub(c.now) != want {
		c.Fatalf("the queue wakes (%t) after %s, want %s", due, at.Sub(c.now), want)
	}
	c.now = at
}

func (c *clocked) sleeps() {
	c.Helper()
	if at, due := c.queue.wake(c.now); due {
		c.Fatalf("the queue wakes after %s, want never", at.Sub(c.now))
	}
}

func (c *clocked) done(w work, subject result.Subject, next result.Next) {
	r := &result.Result{Revision: "1", Full: w.full}
	r.Schedule(subject, next)
	c.queue.done(w, r, c.now)
}

func TestRepairsGetAPassOfTheirOwn(t *testing.T) {
	c := newClocked(t)
	for _, subject := range []result.Subject{"b", result.Prune, "a", result.NewRevision, "a"} {
		c.queue.add(subject)
	}
	c.takes("[a b]", "[(prune)]", "[(revision)]")
	c.sleeps()
}

func TestChangesAreGatheredOnlyWhileAPassRuns(t *testing.T) {
	c := newClocked(t)
	c.queue.add("slow")
	slow := c.takes("[slow]")
	c.queue.add("a")
	c.takes()
	c.queue.add("b")
	c.wakesAfter(gather)
	others := c.takes("[a b]")

	c.done(slow[0], "slow", result.Next{})
	c.done(others[0], "a", result.Next{})
	c.queue.add("a")
	c.takes("[a]")
}

func TestPassesThatNeverEndAreBounded(t *testing.T) {
	c := newClocked(t)
	var last []work
	for range mostPasses {
		c.queue.add("a")
		last = c.takes("[a]")
		c.now = c.now.Add(gather)
	}
	c.queue.add("a")
	c.takes()
	c.sleeps()
	c.done(last[0], "a", result.Next{})
	c.takes("[a]")
}

func TestEachSubjectBacksOffByItself(t *testing.T) {
	c := newClocked(t)
	c.queue.add("a")
	passes := c.takes("[a]")
	for failures := 1; failures <= 10; failures++ {
		c.done(passes[0], "a", result.Next{Retry: true})
		c.wakesAfter(backoff.Delay(failures, backoff.Longest))
		passes = c.takes("[a] retry")
	}
	c.done(passes[0], "b", result.Next{Retry: true})
	c.wakesAfter(backoff.Shortest)
}

func TestWhatEndsABackoff(t *testing.T) {
	for name, test := range map[string]struct {
		pass  result.Subject
		next  result.Next
		wakes time.Duration
	}{
		"a change that leaves it failing does not": {"a", result.Next{Retry: true}, 2 * backoff.Shortest},
		"progress elsewhere does":                  {"b", result.Next{Retry: true, RetryNow: true}, 0},
		"a new revision does":                      {result.NewRevision, result.Next{Retry: true}, backoff.Shortest},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClocked(t)
			c.queue.add("a")
			c.done(c.takes("[a]")[0], "a", result.Next{Retry: true})
			c.wakesAfter(backoff.Shortest)
			c.done(c.takes("[a] retry")[0], "a", result.Next{Retry: true})
			c.queue.add(test.pass)
			c.done(c.takes("[" + string(test.pass) + "]")[0], "a", test.next)
			c.wakesAfter(test.wakes)
		})
	}
}

func TestSuccessCancelsARetryButAPassOfLessDoesNot(t *testing.T) {
	c := newClocked(t)
	c.queue.add(result.Everything)
	c.queue.done(c.takes("[(everything)]")[0], result.Unfinished(errors.New("down")), c.now)
	c.queue.add(result.NewRevision)
	c.done(c.takes("[(revision)]")[0], result.Everything, result.Next{})
	if _, due := c.queue.wake(c.now); !due {
		t.Fatal("the retry of everything is lost")
	}
	c.queue.add(result.Everything)
	c.done(c.takes("[(everything)]")[0], result.Everything, result.Next{})
	c.sleeps()
}

func TestTheEarlierOfTwoTimersCounts(t *testing.T) {
	c := newClocked(t)
	for _, wait := range []time.Duration{time.Hour, time.Minute, 2 * time.Minute} {
		c.queue.add("a")
		c.done(c.takes("[a]")[0], result.Prune, result.Next{At: c.now.Add(wait)})
	}
	c.wakesAfter(time.Minute)
	c.takes("[(prune)]")
	c.sleeps()
}

func TestAFullPassIsNeverLost(t *testing.T) {
	const full = "[(everything)] fresh full"
	t.Run("asked for while one runs", func(t *testing.T) {
		c := newClocked(t)
		c.queue.addFresh(true)
		first := c.takes(full)
		c.queue.addFresh(true)
		c.wakesAfter(gather)
		c.done(c.takes("[(everything)] fresh")[0], result.Everything, result.Next{})
		c.done(first[0], result.Everything, result.Next{})
		c.done(c.takes("[(everything)] full")[0], result.Everything, result.Next{})
		c.sleeps()
	})
	t.Run("that fails", func(t *testing.T) {
		c := newClocked(t)
		c.queue.addFresh(true)
		c.queue.done(c.takes(full)[0], result.Unfinished(errors.New("down")), c.now)
		c.wakesAfter(backoff.Shortest)
		c.takes("[(everything)] retry fresh full")
	})
	t.Run("that finds the hourly one running", func(t *testing.T) {
		c := newClocked(t)
		c.queue.addFresh(true)
		c.queue.done(c.takes(full)[0], &result.Result{Revision: "1"}, c.now)
		c.wakesAfter(backoff.Shortest)
		c.takes("[(everything)] full")
	})
}

func TestADaemonWhosePassesDoNotEndIsNotAlive(t *testing.T) {
	c := newClocked(t)
	l := &leader{queue: c.queue, moved: c.now}
	late := c.now.Add(stuckAfter + time.Second)
	if l.stuck(late) {
		t.Error("an idle daemon counts as stuck")
	}
	c.queue.add("a")
	c.takes("[a]")
	if l.stuck(c.now.Add(time.Minute)) || !l.stuck(late) {
		t.Errorf("a pass counts as stuck before %s, or not after", stuckAfter)
	}
}
