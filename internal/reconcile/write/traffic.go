package write

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"channeld.io/channeld/pkg/manifest"
)

// Traffic tells which applies are under way, and whether writes make progress. The zero value is ready, and a nil
// Traffic notes nothing. It is safe for concurrent use.
type Traffic struct {
	// Ended, if set, is told of each write to an object once the cache has the outcome. addon is the label of the
	// addon that has sent an apply. It is empty for a delete or a release.
	Ended func(id manifest.ID, addon string)

	applying    sync.Map // The keys are of type manifest.ID.
	lastSuccess atomic.Pointer[time.Time]
}

// Applying reports whether an apply of the object has been sent and not answered.
func (t *Traffic) Applying(id manifest.ID) bool {
	_, underWay := t.applying.Load(id)
	return underWay
}

// LastSuccess returns when the API server last accepted a write, or the zero time.
func (t *Traffic) LastSuccess() time.Time { return *cmp.Or(t.lastSuccess.Load(), &time.Time{}) }

// begin returns the function to call with the answer to an apply.
func (t *Traffic) begin(id manifest.ID, addon string) (end func(error)) {
	if t == nil {
		return func(error) {}
	}
	t.applying.Store(id, nil)
	return func(err error) {
		t.applying.Delete(id)
		t.ended(id, addon, err)
	}
}

func (t *Traffic) ended(id manifest.ID, addon string, err error) {
	t.answered(err)
	if t != nil && t.Ended != nil {
		t.Ended(id, addon)
	}
}

func (t *Traffic) answered(err error) {
	if t != nil && err == nil {
		t.lastSuccess.Store(new(time.Now()))
	}
}
