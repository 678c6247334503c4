package result

import (
	"strings"
	"time"

	"channeld.io/channeld/internal/reconcile/plan"
)

// Subject is something that can need work. It is an addon's label or one of the constants below. No constant is a
// valid label.
type Subject string

// The subjects that are not addons.
const (
	// Everything is all addons, and the prune.
	Everything Subject = "(everything)"
	// Arrival works out the desired state.
	Arrival Subject = "(arrival)"
	// Sweep is the part of a full pass that lists everything again.
	Sweep Subject = "(sweep)"
	// Prune deletes what has left the source.
	Prune Subject = "(prune)"
	// Record saves the record.
	Record Subject = "(record)"
	// Reload asks for the source to be read again.
	Reload Subject = "(reload)"
	// Push is Reload after a push, which may also have gone to a repository that the source names.
	Push Subject = "(push)"
	// FullPass is Reload followed by a full pass.
	FullPass Subject = "(full pass)"
)

// IsAddon reports whether the subject is an addon's label.
func (s Subject) IsAddon() bool { return !strings.HasPrefix(string(s), "(") }

// Next says when a subject needs another pass, even if nothing changes. The zero
// value means never.
type Next struct {
	// Now asks for a pass at once. At asks for a pass at the given time.
	Now bool
	At  time.Time
	// Retry asks for a pass that tries failed work again, after a backoff. RetryNow asks for such a pass at once.
	Retry, RetryNow bool
}

// And returns a Next that satisfies both n and other.
func (n Next) And(other Next) Next {
	if n.At.IsZero() || !other.At.IsZero() && other.At.Before(n.At) {
		n.At = other.At
	}
	return Next{Now: n.Now || other.Now, At: n.At, Retry: n.Retry || other.Retry, RetryNow: n.RetryNow || other.RetryNow}
}

// Outlook is the set of all blockers that anything waits for. It tells a command whether more passes could make
// progress.
type Outlook uint

// OutlookOf returns the set of some blockers.
func OutlookOf(blockers ...plan.Blocker) (o Outlook) {
	for _, blocker := range blockers {
		o |= 1 << blocker
	}
	return o
}

// Has reports whether anything waits for one of the blockers.
func (o Outlook) Has(blockers ...plan.Blocker) bool { return o&OutlookOf(blockers...) != 0 }

// Schedule asks for another pass for a subject, in addition to what the result already asks for.
func (r *Result) Schedule(subject Subject, next Next) {
	if r.Next == nil {
		r.Next = map[Subject]Next{}
	}
	r.Next[subject] = r.Next[subject].And(next)
}

// Soonest returns a Next that satisfies all subjects other than the hourly full pass.
func (r *Result) Soonest() (soonest Next) {
	for subject, next := range r.Next {
		if subject != FullPass {
			soonest = soonest.And(next)
		}
	}
	return soonest
}
