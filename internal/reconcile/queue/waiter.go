package queue

import "time"

// whileBusy is the least time between two prunes, or two reports, that go ahead while other work is under way.
const whileBusy = time.Second

// Work is the work that a prune or a report would rather wait for.
type Work struct {
	// Began is when the youngest piece of that work began. It is zero if nothing is under way.
	Began time.Time
	// LastSuccess is when the API server last accepted a write.
	LastSuccess time.Time
}

// Waiter is a prune or a report. It waits for the work that is under way, so that one prune and one write of the
// record serve all of that work. But it does not wait long for work that is slow.
type Waiter struct {
	// Since is when the waiter got something that somebody may be waiting for. While it is zero, the waiter waits for
	// as long as the work makes progress.
	Since time.Time
	// Last is when the waiter last went ahead.
	Last time.Time
}

// GoAt returns when the waiter stops waiting, if nothing changes until then.
func (w Waiter) GoAt(work Work, timeout time.Duration) time.Time {
	switch {
	case work.Began.IsZero():
		return time.Time{}
	case w.Since.IsZero():
		return later(work.Began, work.LastSuccess).Add(timeout)
	case w.Since.Before(work.Began):
		work.Began = w.Since
	}
	return later(work.Began.Add(timeout), w.Last.Add(whileBusy))
}

// Want notes that the waiter has something that somebody may be waiting for.
func (w *Waiter) Want(now time.Time) {
	if w.Since.IsZero() {
		w.Since = now
	}
}

// Went notes that the waiter has gone ahead.
func (w *Waiter) Went(now time.Time) { *w = Waiter{Last: now} }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
