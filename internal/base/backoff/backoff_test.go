package backoff_test

import (
	"math"
	"testing"
	"time"

	"channeld.io/channeld/internal/base/backoff"
)

func TestTheWaitDoublesUpToItsLimit(t *testing.T) {
	const ms = time.Millisecond
	for _, test := range []struct {
		count       int
		delay, poll time.Duration
	}{
		{0, 250 * ms, 50 * ms},
		{1, 250 * ms, 50 * ms},
		{2, 500 * ms, 100 * ms},
		{5, 4 * time.Second, 800 * ms},
		{7, 16 * time.Second, time.Second},
		{8, 30 * time.Second, time.Second},
		{64, 30 * time.Second, time.Second},
		{math.MaxInt, 30 * time.Second, time.Second},
	} {
		if got := backoff.Delay(test.count, backoff.Longest); got != test.delay {
			t.Errorf("after %d failures: got %s, want %s", test.count, got, test.delay)
		}
		if got := backoff.Poll(test.count); got != test.poll {
			t.Errorf("after %d polls: got %s, want %s", test.count, got, test.poll)
		}
	}
}
