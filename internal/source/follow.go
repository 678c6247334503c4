package source

import (
	"context"
	"errors"
	"time"

	"k8s.io/klog/v2"
)

const (
	// quiet is how long a tree must rest after an edit in place.
	quiet = 100 * time.Millisecond
	// restless is how long edits may put off a read.
	restless = 3 * time.Second
)

// Follow reads the source at once, whenever it may have changed, and every
// interval, until ctx ends. What it finds shows in Latest and Changed.
func (s *Source) Follow(ctx context.Context, interval time.Duration) {
	w := newWatcher(klog.FromContext(ctx))
	defer w.close()
	for retry := time.Duration(0); ctx.Err() == nil; {
		snapshot := s.Read(ctx)
		wait := interval
		if snapshot.mayMend() {
			retry = min(max(2*retry, time.Second), interval)
			wait = retry
		} else {
			retry = 0
		}
		// What changed before its directory was watched has made no event.
		if snapshot.seen != nil && w.cover(snapshot.seen) && snapshot.seen.moved() != "" {
			wait = 0
		}
		w.await(ctx, wait)
	}
}

// mayMend reports whether trying again could help though no file changes.
func (s *Snapshot) mayMend() bool {
	var failure *fetchError
	return s.Err != nil || errors.As(s.Channel.Err(), &failure)
}
