package write

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/manifest"
)

// Traffic tells which applies are under way, and whether writes make progress. The zero value is ready, and a nil
// Traffic notes nothing. It is safe for concurrent use.
type Traffic struct {
	// Ended, if set, is told of each write to an object once the cache has the outcome.
	Ended func(Written)

	applying    sync.Map // The keys are of type manifest.ID.
	lastSuccess atomic.Pointer[time.Time]
}

// Written is an apply, a delete or a release. Only an apply has a Sender and a Before.
type Written struct {
	ID manifest.ID
	// Sender is the label of the addon that has applied the object.
	Sender string
	// Before is the object as it was, or nil if it did not exist.
	Before *live.Object
}

// Applying reports whether an apply of the object has been sent and not answered.
func (t *Traffic) Applying(id manifest.ID) bool {
	_, underWay := t.applying.Load(id)
	return underWay
}

// LastSuccess returns when the API server last accepted a write, or the zero time.
func (t *Traffic) LastSuccess() time.Time { return *cmp.Or(t.lastSuccess.Load(), &time.Time{}) }

// begin returns the function to call with the answer to an apply.
func (t *Traffic) begin(apply Written) (end func(error)) {
	if t == nil {
		return func(error) {}
	}
	t.applying.Store(apply.ID, nil)
	return func(err error) {
		t.applying.Delete(apply.ID)
		t.ended(apply, err)
	}
}

func (t *Traffic) ended(written Written, err error) {
	t.answered(err)
	if t != nil && t.Ended != nil {
		t.Ended(written)
	}
}

func (t *Traffic) answered(err error) {
	if t != nil && err == nil {
		t.lastSuccess.Store(new(time.Now()))
	}
}
