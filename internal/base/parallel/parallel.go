// Package parallel runs a function over a slice with bounded concurrency.
package parallel

import (
	"sync"
	"sync/atomic"
)

// Requests is how many API requests are in flight at once. It hides the round
// trip to a remote cluster and stays below an HTTP/2 connection's 100 streams.
const Requests = 48

// Map returns f of each item, in order, with at most limit calls at a time.
// No call stops another.
func Map[T, R any](items []T, limit int, f func(T) R) []R {
	results := make([]R, len(items))
	forEachIndex(len(items), limit, func(i int) { results[i] = f(items[i]) })
	return results
}

// Each is Map for a function with no result.
func Each[T any](items []T, limit int, f func(T)) {
	forEachIndex(len(items), limit, func(i int) { f(items[i]) })
}

// Try is Map for a function that can fail. The errors are in order too.
func Try[T, R any](items []T, limit int, f func(T) (R, error)) ([]R, []error) {
	results, errs := make([]R, len(items)), make([]error, len(items))
	forEachIndex(len(items), limit, func(i int) { results[i], errs[i] = f(items[i]) })
	return results, errs
}

func forEachIndex(count, limit int, f func(int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(limit, count) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				f(i)
			}
		})
	}
	workers.Wait()
}

// Signal wakes whoever waits on a channel with room for one, and never blocks.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
