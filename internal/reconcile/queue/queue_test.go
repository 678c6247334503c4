package queue

import (
	"slices"
	"testing"
	"time"

	"channeld.io/channeld/internal/base/backoff"
	"channeld.io/channeld/internal/reconcile/result"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

const web result.Subject = "web"

// turn gives web a turn that ends with a request, and returns what that turn was asked to do.
func turn(t *testing.T, q *Queue, next result.Next, now time.Time) Want {
	t.Helper()
	q.Advance(now)
	if !q.IsDue(web) {
		t.Fatalf("no turn is due after %s", now.Sub(noon))
	}
	want := q.Start(web)
	q.Done(web, next, now)
	return want
}

func TestASubjectNeverHasTwoTurnsAtOnce(t *testing.T) {
	q := New()
	q.Add(web, Want{})
	q.Start(web)
	q.Add(web, Want{Retry: true})
	q.Add(web, Want{Full: true})
	q.Add("dns", Want{})
	q.Add(result.Prune, Want{})
	if due := q.DueAddons(); !slices.Equal(due, []string{"dns"}) {
		t.Fatalf("while web runs, %q are due", due)
	}
	q.Done(web, result.Next{}, noon)
	if want := turn(t, q, result.Next{}, noon); want != (Want{Retry: true, Full: true}) {
		t.Errorf("the next turn is asked for %+v", want)
	}
	if q.IsBusy(web) || !q.NextTime().IsZero() {
		t.Error("a third turn is asked for")
	}
}

func TestNewsIsGatheredOnlyDuringATurn(t *testing.T) {
	q := New()
	q.AddNews(web)
	if !q.IsDue(web) {
		t.Fatal("news for an idle addon waits")
	}
	q.Start(web)
	q.AddNews(web)
	q.Done(web, result.Next{}, noon)
	if q.IsDue(web) || !q.NextTime().Equal(noon.Add(gather)) {
		t.Errorf("news during a turn is due at %s", q.NextTime())
	}
}

func TestRetriesBackOffAndNewsDoesNotMoveThem(t *testing.T) {
	q, failed, now := New(), result.Next{Retry: true}, noon
	q.Add(web, Want{})
	turn(t, q, failed, now)
	for _, delay := range []time.Duration{250, 500, 1000, 2000, 4000, 8000, 16000, 30000, 30000} {
		due := now.Add(delay * time.Millisecond)
		q.AddNews(web)
		if want := turn(t, q, failed, due.Add(-time.Millisecond)); want.Retry {
			t.Fatal("news has brought a retry")
		}
		if !q.NextTime().Equal(due) {
			t.Fatalf("the retry comes after %s, want %d ms", q.NextTime().Sub(now), delay)
		}
		if now = due; turn(t, q, failed, now) != retry {
			t.Fatal("the turn is no retry")
		}
	}
	turn(t, q, result.Next{}, q.NextTime())
	q.Add(web, Want{})
	turn(t, q, failed, noon)
	if !q.NextTime().Equal(noon.Add(backoff.Shortest)) {
		t.Error("a success has not reset the backoff")
	}
}

func TestOnlyASubjectsOwnTurnCancelsItsRetry(t *testing.T) {
	q := New()
	q.Add(web, Want{})
	q.Add("dns", Want{})
	q.Start("dns")
	turn(t, q, result.Next{Retry: true}, noon)
	q.Done("dns", result.Next{}, noon)
	q.Schedule(web, result.Next{}, noon)
	q.ResetBackoff(web)
	if !q.NextTime().Equal(noon.Add(backoff.Shortest)) {
		t.Error("the retry is lost")
	}
}

func TestTheLatestTurnSetsTheTimer(t *testing.T) {
	q := New()
	for _, at := range []time.Time{noon.Add(time.Second), noon.Add(time.Hour), {}} {
		q.Add(web, Want{})
		turn(t, q, result.Next{At: at}, noon)
		if !q.NextTime().Equal(at) {
			t.Errorf("the timer is at %s, want %s", q.NextTime(), at)
		}
	}
	q.Schedule(web, result.Next{At: noon.Add(time.Second)}, noon)
	q.Schedule(web, result.Next{At: noon.Add(time.Hour)}, noon)
	if !q.NextTime().Equal(noon.Add(time.Second)) {
		t.Error("of two times, the earlier is not kept")
	}
}

func TestAWaiterWaitsForWorkThatIsNotSlow(t *testing.T) {
	at := func(seconds time.Duration) time.Time { return noon.Add(seconds * time.Second) }
	for name, test := range map[string]struct {
		waiter Waiter
		work   Work
		want   time.Time
	}{
		"nothing is under way":            {Waiter{Since: at(0), Last: at(0)}, Work{}, time.Time{}},
		"work that has just begun":        {Waiter{}, Work{Began: at(0)}, at(3)},
		"work that makes progress":        {Waiter{}, Work{Began: at(0), LastSuccess: at(60)}, at(63)},
		"progress, and somebody waits":    {Waiter{Since: at(1)}, Work{Began: at(0), LastSuccess: at(60)}, at(3)},
		"new work all the time":           {Waiter{Since: at(0)}, Work{Began: at(60)}, at(3)},
		"work that has long been hanging": {Waiter{Since: at(60)}, Work{Began: at(0)}, at(3)},
		"it has just gone ahead":          {Waiter{Since: at(60), Last: at(60)}, Work{Began: at(0)}, at(61)},
	} {
		if got := test.waiter.GoAt(test.work, 3*time.Second); !got.Equal(test.want) {
			t.Errorf("%s: goes at %s, want %s", name, got, test.want)
		}
	}
}
