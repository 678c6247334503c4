// Package backoff is how long channeld waits before it tries anything again.
package backoff

import "time"

const (
	// Shortest is the wait after one failure.
	Shortest = 250 * time.Millisecond
	// Longest bounds the wait of whatever is retried.
	Longest = 30 * time.Second
)

// Delay returns the wait after a number of failures in a row. It doubles with
// each, up to longest.
func Delay(failures int, longest time.Duration) time.Duration {
	return min(Shortest<<min(max(failures-1, 0), 16), longest)
}

// Poll returns the wait after a number of looks at something that is under way and
// that no watch tells of. It is shorter than Delay, since nothing has failed.
func Poll(looks int) time.Duration {
	const faster = 5
	return Delay(looks, faster*time.Second) / faster
}
