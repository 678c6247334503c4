package daemon

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/backoff"
	"channeld.io/channeld/internal/reconcile/result"
)

const (
	// gather is how long changes are collected while a pass is running. One that
	// finds the daemon idle does not wait.
	gather = 20 * time.Millisecond
	// mostPasses bounds those that pile up behind an API server that does not answer.
	mostPasses = 32
)

// work is what one pass is to do.
type work struct {
	subjects []result.Subject
	// retry, fresh and full are those of reconcile.Request.
	retry, fresh, full bool
}

func (w work) has(subject result.Subject) bool { return slices.Contains(w.subjects, subject) }

// queue decides which passes to start, and when. It is the only place that does,
// and it is told the time.
type queue struct {
	changed sets.Set[result.Subject]
	timers  map[result.Subject]time.Time
	retries map[result.Subject]time.Time
	// failures counts, for each subject, the retries that it has needed in a row.
	failures map[result.Subject]int

	// fresh is set if the source has been read for the next pass of everything.
	fresh                   bool
	fullWanted, fullRunning bool
	running                 int
	lastStart               time.Time
}

func newQueue() *queue {
	return &queue{
		changed:  sets.New[result.Subject](),
		timers:   map[result.Subject]time.Time{},
		retries:  map[result.Subject]time.Time{},
		failures: map[result.Subject]int{},
	}
}

// add asks for a pass as soon as possible.
func (q *queue) add(subject result.Subject) { q.changed.Insert(subject) }

// addFresh asks for a pass of everything, now that the source has been read again.
func (q *queue) addFresh(full bool) {
	q.add(result.Everything)
	q.fresh = true
	q.fullWanted = q.fullWanted || full
}

// take returns the passes to start now. Addons that have changed get a pass of their
// own, so that a repair never waits for a revision, a prune or what keeps failing.
func (q *queue) take(now time.Time) []work {
	if q.running >= mostPasses || q.running > 0 && now.Before(q.lastStart.Add(gather)) {
		return nil
	}
	due := q.changed.Union(takeDue(q.timers, now))
	q.changed = sets.New[result.Subject]()
	retries := takeDue(q.retries, now)

	var passes []work
	passes = appendAddons(passes, due, false)
	passes = appendAddons(passes, retries, true)
	for _, subject := range sets.List(due.Union(retries)) {
		if !subject.IsAddon() {
			passes = append(passes, q.workFor(subject, retries.Has(subject)))
		}
	}
	if len(passes) > 0 {
		q.running += len(passes)
		q.lastStart = now
	}
	return passes
}

func takeDue(times map[result.Subject]time.Time, now time.Time) sets.Set[result.Subject] {
	due := sets.New[result.Subject]()
	for subject, at := range times {
		if !at.After(now) {
			due.Insert(subject)
			delete(times, subject)
		}
	}
	return due
}

func appendAddons(passes []work, subjects sets.Set[result.Subject], retry bool) []work {
	addons := slices.DeleteFunc(sets.List(subjects), func(s result.Subject) bool { return !s.IsAddon() })
	if len(addons) == 0 {
		return passes
	}
	return append(passes, work{subjects: addons, retry: retry})
}

func (q *queue) workFor(subject result.Subject, retry bool) work {
	w := work{subjects: []result.Subject{subject}, retry: retry}
	if subject == result.Everything {
		w.fresh, w.full = q.fresh, q.fullWanted && !q.fullRunning
		q.fresh = false
	}
	if w.full {
		q.fullWanted, q.fullRunning = false, true
	}
	return w
}

// done takes in the result of a pass.
func (q *queue) done(w work, r *result.Result, now time.Time) {
	q.running--
	for subject, next := range r.Next {
		// What a new revision has changed has not failed yet.
		if w.has(result.NewRevision) && subject.IsAddon() && !next.RetryNow {
			delete(q.retries, subject)
			delete(q.failures, subject)
		}
		q.schedule(subject, next, now)
		// A pass of less does not make up for one of everything that has failed.
		if !next.Retry && (subject != result.Everything || w.has(subject)) {
			delete(q.retries, subject)
			delete(q.failures, subject)
		}
	}
	q.fresh = q.fresh || w.fresh && r.Err != nil
	if w.full {
		q.fullRunning = false
		q.afterFullPass(r, now)
	}
}

func (q *queue) afterFullPass(r *result.Result, now time.Time) {
	switch {
	case r.Err != nil:
		q.fullWanted = true
		q.schedule(result.Everything, result.Next{Retry: true}, now)
	case !r.Full && r.Revision != "": // the hourly one was in its way
		q.fullWanted = true
		q.schedule(result.Everything, result.Next{At: now.Add(backoff.Shortest)}, now)
	case q.fullWanted:
		q.add(result.Everything)
	}
}

// schedule keeps the earlier of two times: a pass too many finds nothing to do.
func (q *queue) schedule(subject result.Subject, next result.Next, now time.Time) {
	if next.Now {
		q.add(subject)
	}
	at, set := q.timers[subject]
	if !next.At.IsZero() && (!set || next.At.Before(at)) {
		q.timers[subject] = next.At
	}
	_, waiting := q.retries[subject]
	switch {
	case next.RetryNow:
		q.retries[subject] = now
	case next.Retry && !waiting:
		q.failures[subject]++
		q.retries[subject] = now.Add(backoff.Delay(q.failures[subject], backoff.Longest))
	}
}

// wake returns when take may next have something, or false if only news can bring that about.
func (q *queue) wake(now time.Time) (time.Time, bool) {
	times := slices.AppendSeq(slices.Collect(maps.Values(q.timers)), maps.Values(q.retries))
	if len(q.changed) > 0 {
		times = append(times, now)
	}
	if len(times) == 0 || q.running >= mostPasses {
		return time.Time{}, false
	}
	at := slices.MinFunc(times, time.Time.Compare)
	if gathered := q.lastStart.Add(gather); q.running > 0 && at.Before(gathered) {
		return gathered, true
	}
	return at, true
}
