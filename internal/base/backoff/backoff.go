// Package backoff computes how long channeld waits before it tries something again.
package backoff

import "time"

const (
	// Shortest is the wait after one failure.
	Shortest = 250 * time.Millisecond
	// Longest is the usual limit on the wait before a retry.
	Longest = 30 * time.Second
)

// Delay returns the wait after a number of failures in a row. The wait doubles with each failure, up to longest.
func Delay(failures int, longest time.Duration) time.Duration {
	return min(Shortest<<min(max(failures-1, 0), 16), longest)
}

// Poll returns the wait after a number of polls of something that is in progress and cannot be watched. The wait is
// shorter than Delay, because nothing has failed.
func Poll(polls int) time.Duration {
	const faster = 5
	return Delay(polls, faster*time.Second) / faster
}
