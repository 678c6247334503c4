// Package queue decides when each subject of a channel gets its next turn. As in client-go's workqueue, a subject
// never has two turns at once: news that arrives during a turn marks the subject for another. This package is told
// the time, and reads no clock.
package queue

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/backoff"
	"channeld.io/channeld/internal/reconcile/result"
)

// gather is how long news is collected that arrives during a subject's turn. It keeps a storm of status updates from
// using a whole processor.
const gather = 20 * time.Millisecond

// Want says what a turn is to do besides the usual.
type Want struct {
	// Retry tries again what has failed.
	Retry bool
	// Rediscover first asks the cluster which kinds it serves.
	Rediscover bool
	// Full makes the turn a part of a full pass.
	Full bool
}

func (w Want) and(other Want) Want {
	return Want{Retry: w.Retry || other.Retry, Rediscover: w.Rediscover || other.Rediscover, Full: w.Full || other.Full}
}

// retry is what a turn does that follows a failure.
var retry = Want{Retry: true, Rediscover: true}

// Queue holds the subjects that need a turn, now or later. It is for one goroutine.
type Queue struct {
	dirty   map[result.Subject]Want
	running sets.Set[result.Subject]
	// gathering are the running subjects that have news which can wait a moment.
	gathering sets.Set[result.Subject]
	timers    map[result.Subject]time.Time
	retries   map[result.Subject]time.Time
	// failures counts, for each subject, the retries that it has needed in a row.
	failures map[result.Subject]int
}

// New returns an empty queue.
func New() *Queue {
	return &Queue{
		dirty:     map[result.Subject]Want{},
		running:   sets.New[result.Subject](),
		gathering: sets.New[result.Subject](),
		timers:    map[result.Subject]time.Time{},
		retries:   map[result.Subject]time.Time{},
		failures:  map[result.Subject]int{},
	}
}

// Add asks for a turn as soon as the subject is not running.
func (q *Queue) Add(subject result.Subject, want Want) { q.dirty[subject] = q.dirty[subject].and(want) }

// AddNews is Add for what a watch has seen. If the subject is running, its next turn waits a moment for more news.
func (q *Queue) AddNews(subject result.Subject) {
	if q.running.Has(subject) {
		q.gathering.Insert(subject)
	} else {
		q.Add(subject, Want{})
	}
}

// Schedule asks for turns, besides those that have been asked for. Of two times it keeps the earlier.
func (q *Queue) Schedule(subject result.Subject, next result.Next, now time.Time) {
	if next.Now {
		q.Add(subject, Want{})
	}
	if at, set := q.timers[subject]; !next.At.IsZero() && (!set || next.At.Before(at)) {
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

// Forget drops a subject's retry, so that the backoff of its next failure begins anew.
func (q *Queue) Forget(subject result.Subject) {
	delete(q.retries, subject)
	delete(q.failures, subject)
}

// ResetBackoff has the backoff of a subject's next failure begin anew, and keeps a retry that has been asked for.
func (q *Queue) ResetBackoff(subject result.Subject) { delete(q.failures, subject) }

// Advance makes the turns due whose time has come.
func (q *Queue) Advance(now time.Time) {
	for want, times := range map[Want]map[result.Subject]time.Time{{}: q.timers, retry: q.retries} {
		for subject, at := range times {
			if !at.After(now) {
				q.Add(subject, want)
				delete(times, subject)
			}
		}
	}
}

// NextTime returns when Advance will next have something to do, or the zero time.
func (q *Queue) NextTime() time.Time {
	var next result.Next
	for _, times := range []map[result.Subject]time.Time{q.timers, q.retries} {
		for _, at := range times {
			next = next.And(result.Next{At: at})
		}
	}
	return next.At
}

// IsDue reports whether a subject's turn can start.
func (q *Queue) IsDue(subject result.Subject) bool {
	_, dirty := q.dirty[subject]
	return dirty && !q.running.Has(subject)
}

// DueAddons returns the labels of the addons whose turn can start.
func (q *Queue) DueAddons() (labels []string) {
	for subject := range q.dirty {
		if subject.IsAddon() && q.IsDue(subject) {
			labels = append(labels, string(subject))
		}
	}
	return labels
}

// IsRunning reports whether a subject is having its turn.
func (q *Queue) IsRunning(subject result.Subject) bool { return q.running.Has(subject) }

// IsBusy reports whether any of some subjects is having its turn, or is due for one.
func (q *Queue) IsBusy(subjects ...result.Subject) bool {
	return slices.ContainsFunc(subjects, func(s result.Subject) bool { return q.IsRunning(s) || q.IsDue(s) })
}

// Take removes a turn that is due, for a subject whose turn takes no time.
func (q *Queue) Take(subject result.Subject) (want Want, due bool) {
	if !q.IsDue(subject) {
		return Want{}, false
	}
	want = q.dirty[subject]
	delete(q.dirty, subject)
	return want, true
}

// Start begins a turn that is due. Done must follow.
func (q *Queue) Start(subject result.Subject) Want {
	want, _ := q.Take(subject)
	q.running.Insert(subject)
	return want
}

// Done ends a turn. That turn is the subject's latest, so what it asks for replaces what earlier turns asked for. A
// retry that it still needs keeps its time, so that no amount of news makes retries come faster or slower.
func (q *Queue) Done(subject result.Subject, next result.Next, now time.Time) {
	q.running.Delete(subject)
	delete(q.timers, subject)
	if !next.Retry {
		q.Forget(subject)
	}
	if q.gathering.Has(subject) {
		q.gathering.Delete(subject)
		next = next.And(result.Next{At: now.Add(gather)})
	}
	q.Schedule(subject, next, now)
}
