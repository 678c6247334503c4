// Package parallel runs a function over a slice with bounded concurrency.
package parallel

import (
	"sync"
	"sync/atomic"
)

// Requests is the number of API requests that may be in flight at once. It is high enough to hide the latency of a
// remote cluster, and below the 100 streams of an HTTP/2 connection.
const Requests = 48

// Map calls f for each item, with at most limit calls at a time, and returns the results in the order of the items.
func Map[T, R any](items []T, limit int, f func(T) R) []R {
	results := make([]R, len(items))
	forEachIndex(len(items), limit, func(i int) { results[i] = f(items[i]) })
	return results
}

// Each is like Map, for a function with no result.
func Each[T any](items []T, limit int, f func(T)) {
	forEachIndex(len(items), limit, func(i int) { f(items[i]) })
}

// Try is like Map, for a function that can fail. It returns an error or nil for each item. A failure does not stop
// the other calls.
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

// Signal sends on a channel with a buffer of one, unless the buffer is full. It never blocks.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
