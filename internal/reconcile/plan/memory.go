package plan

import (
	"errors"
	"sync/atomic"
	"time"

	"channeld.io/channeld/internal/base/backoff"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

const (
	longestRepairDelay = 5 * time.Minute
	// Repairs count as being in a row if the object drifts again within repairWindow.
	repairWindow = time.Minute
	// So many repairs in a row are made at once: more for a person than for a controller.
	freeRepairs       = 5
	freeRepairsByHand = 30
	// A chart that feeds on its own output comes back sooner than any commit.
	freeRewrites  = 10
	rewriteWindow = 2 * time.Second
)

// Memory is what an addon's worker remembers of the addon's objects. A restart loses it, which costs only time.
type Memory map[manifest.ID]History

// History is what is remembered of one object. It is replaced, never changed.
type History struct {
	// Applied is the object as the server answered our last apply.
	Applied Fingerprint
	// Changed is when an apply last changed it.
	Changed time.Time
	Failure *Failure
	Repairs *Repairs
	// Rewrites counts the updates in a row of an object that its own chart reads.
	Rewrites *Repairs
	// Write is set from when an apply is planned until it is answered.
	Write *Write
	// Unlabelled is the object, if it was last found without the channel's label.
	Unlabelled *live.Object
	// JobStarted is set for a self-removing Job until the record says so.
	JobStarted bool
	// JobFailure is how a watch has seen such a Job fail, which may be gone a moment later.
	JobFailure string
	Diagnosis  *Diagnosis
}

// Failure is an apply that has failed. It stands until it is retried, or the
// manifest or the live object changes.
type Failure struct {
	Reason  string
	Blocker Blocker
	// Marks and LiveVersion are those of the manifest and of the cached object.
	Marks       manifest.Marks
	LiveVersion string
	// AddressTaken is set for a Service whose node port or cluster IP another has.
	AddressTaken bool
	// NoNamespace is set if its Namespace is missing, which is no fault of the server's.
	NoNamespace bool
	// Harmless is set if the object is as declared all the same.
	Harmless bool
}

// BlockerOf says what it takes for a request that failed to succeed.
func BlockerOf(err error) Blocker {
	switch {
	case errors.Is(err, cluster.ErrNotServed):
		return NeedsKind
	case live.Transient(err) || errors.Is(err, record.ErrReplaced):
		return NeedsRetry
	}
	return NeedsPerson
}

// Write is an apply that is planned or under way. The worker and the goroutine that sends the apply share it.
type Write struct {
	Marks   manifest.Marks
	Reapply bool

	// taken is set by whichever of Start and Cancel comes first.
	taken atomic.Bool
}

// Start reports whether the apply may be sent. It may not if it has been cancelled.
func (w *Write) Start() bool { return w.taken.CompareAndSwap(false, true) }

// Cancel reports whether it has kept the apply from being sent. It has not if the apply has started.
func (w *Write) Cancel() bool { return w.taken.CompareAndSwap(false, true) }

// blocks reports whether no other write of the object may be planned. A write that has not started gives way to a
// newer manifest, and a mere reapply does not keep an object from counting as applied.
func (w *Write) blocks(marks manifest.Marks) bool {
	switch {
	case w == nil:
		return false
	case w.Marks != marks:
		return w.taken.Load()
	}
	return !w.Reapply
}

// Repairs counts those of one manifest in a row.
type Repairs struct {
	Hash  string
	Count int
	// Next is when the next may be made.
	Next time.Time
}

// AfterApply returns the history of an object that the server has accepted.
// drifted says whether that was a repair which changed it.
func (h History) AfterApply(s Step, reply *live.Object, drifted bool, now time.Time) History {
	next := History{Applied: FingerprintOf(reply), Changed: now, Repairs: h.Repairs, JobStarted: s.Object.SelfRemoving}
	if s.Live != nil && FingerprintOf(s.Live) == next.Applied { // the apply has changed nothing
		next.Changed, next.Diagnosis, next.JobFailure = h.Changed, h.Diagnosis, h.JobFailure
	}
	if s.Intent == Update && s.Object.LookedUp() != "" {
		next.Rewrites = h.Rewrites.oneMore("", freeRewrites, rewriteWindow, now)
	}
	if !drifted {
		return next
	}
	free := freeRepairs
	if s.Live == nil || cluster.ByHand(s.Live.LastWriter) {
		free = freeRepairsByHand
	}
	next.Repairs = h.Repairs.oneMore(s.Object.Marks.Hash, free, repairWindow, now)
	return next
}

// oneMore counts a write after r, which may be nil. So many in a row are free of any delay.
func (r *Repairs) oneMore(hash string, free int, window time.Duration, now time.Time) *Repairs {
	next := Repairs{Hash: hash, Count: 1, Next: now}
	if r != nil && r.Hash == hash && now.Sub(r.Next) <= window {
		next.Count += r.Count
	}
	if next.Count >= free {
		next.Next = now.Add(backoff.Delay(next.Count-free+3, longestRepairDelay))
	}
	return &next
}

// AfterFailure returns the history of an object whose apply has failed. cached is
// the object as the cache now has it.
func (h History) AfterFailure(s Step, failure Failure, cached *live.Object) History {
	failure.Marks, failure.LiveVersion = s.Object.Marks, versionOf(cached)
	// A policy may refuse what it once let through.
	if s.Intent == Reapply && failure.Blocker == NeedsPerson {
		failure.Harmless = true
		failure.Reason = "is as declared, but a full pass could not apply it again: " + failure.Reason
	}
	h.Failure, h.Write = &failure, nil
	return h
}
