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
// No call stops another: failures belong in the result.
func Map[T, R any](items []T, limit int, f func(T) R) []R {
	results := make([]R, len(items))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(limit, len(items)) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(items); i = int(next.Add(1)) - 1 {
				results[i] = f(items[i])
			}
		})
	}
	workers.Wait()
	return results
}

// Each is Map for a function with no result.
func Each[T any](items []T, limit int, f func(T)) {
	Map(items, limit, func(item T) struct{} {
		f(item)
		return struct{}{}
	})
}
