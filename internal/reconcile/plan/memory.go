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
	// These are the numbers of repairs in a row that are made with no delay. A person gets more than a controller.
	freeRepairs       = 5
	freeRepairsByHand = 30
	// A chart that reads its own output causes updates much faster than commits do. After freeRewrites updates, each
	// within rewriteWindow of the last, further updates are delayed.
	freeRewrites  = 10
	rewriteWindow = 2 * time.Second
)

// Memory is what an addon's worker remembers of the addon's objects. A restart loses it, which costs only time.
type Memory map[manifest.ID]History

// History is what is remembered of one object. It is replaced, never changed.
type History struct {
	// Applied is the fingerprint of the object as the server returned it from the last apply.
	Applied Fingerprint
	// Changed is when an apply last changed the object.
	Changed time.Time
	Failure *Failure
	Repairs *Repairs
	// Rewrites counts the updates in a row of an object that its own chart reads.
	Rewrites *Repairs
	// Write is set from when an apply is planned until it is answered.
	Write *Write
	// Unlabelled is the object, if it was last found without the channel's label.
	Unlabelled *live.Object
	// JobStarted is set from the start of a self-removing Job until the record has that start.
	JobStarted bool
	// JobFailure is the failure that a watch has seen of a self-removing Job. The Job may be gone a moment later.
	JobFailure string
	Diagnosis  *Diagnosis
}

// Failure is an apply that has failed. The failure is remembered until the apply is retried, or until the manifest or
// the live object changes.
type Failure struct {
	Reason  string
	Blocker Blocker
	// Marks are the marks of the manifest, and LiveVersion is the resourceVersion of the cached object.
	Marks       manifest.Marks
	LiveVersion string
	// AddressTaken is set for a Service whose node port or cluster IP is in use by another Service.
	AddressTaken bool
	// NoNamespace is set if the object's Namespace is missing. That is not a fault of the server.
	NoNamespace bool
	// Harmless is set if the object is as declared in spite of the failure.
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

// Cancel keeps the apply from being sent. It returns false if the apply has already started.
func (w *Write) Cancel() bool { return w.taken.CompareAndSwap(false, true) }

// blocks reports whether this write keeps another write of the object from being planned. A write that has not started
// gives way to a newer manifest. A reapply does not block, so the object still counts as applied.
func (w *Write) blocks(marks manifest.Marks) bool {
	switch {
	case w == nil:
		return false
	case w.Marks != marks:
		return w.taken.Load()
	}
	return !w.Reapply
}

// Repairs counts how many times in a row one manifest has been repaired.
type Repairs struct {
	Hash  string
	Count int
	// Next is the earliest time for the next repair.
	Next time.Time
}

// AfterApply returns the object's history after an apply that the server has accepted. drifted is true if the apply
// was a repair that changed the object.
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

// oneMore returns r with one more write counted. r may be nil. free is the number of writes in a row that are not
// delayed.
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
	// An admission policy may refuse a manifest that it accepted earlier. The object is still as declared.
	if s.Intent == Reapply && failure.Blocker == NeedsPerson {
		failure.Harmless = true
		failure.Reason = "is as declared, but a full pass could not apply it again: " + failure.Reason
	}
	h.Failure, h.Write = &failure, nil
	return h
}
