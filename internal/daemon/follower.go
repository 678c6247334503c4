package daemon

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/base/backoff"
	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/internal/source/revision"
)

// loadTimeout is how long a revision waits for one URL, build or decryption. After
// that the other addons go ahead without it.
const loadTimeout = 2 * time.Second

// Follower loads a source whenever it may have changed. It works beside the
// passes, so that no fetch or build delays a repair.
type Follower struct {
	loader  *revision.Loader
	latest  atomic.Pointer[revision.Revision]
	changed chan struct{}

	mu sync.Mutex
	// interrupt ends the wait before the next load.
	interrupt context.CancelFunc
	asked     []chan struct{}
	// look is the most that anybody has asked of the next load, if wanted is set.
	look   source.Look
	wanted bool
}

// NewFollower checks location, which need not exist yet.
func NewFollower(location string, options revision.Options) (*Follower, error) {
	f := &Follower{changed: make(chan struct{}, 1), interrupt: func() {}}
	options.Source.Timeout, options.Source.Ready = loadTimeout, func() { f.lookNow(source.Resume) }
	loader, err := revision.NewLoader(location, options)
	f.loader = loader
	return f, err
}

// run loads at once, on every change, and every interval, until ctx ends.
func (f *Follower) run(ctx context.Context, interval time.Duration) {
	watcher := source.Watcher{Log: klog.FromContext(ctx)}
	defer watcher.Close()
	for failures := 0; ctx.Err() == nil; {
		waiting, interrupt := context.WithCancel(ctx)
		loaded := f.load(ctx, interrupt)
		wait := interval
		if loaded.Err != nil || loaded.Channel.Unsettled || f.loader.Inputs().DownloadFailed() {
			failures++
			wait = backoff.Delay(failures, interval)
		} else {
			failures = 0
		}
		watcher.Await(waiting, f.loader.Inputs(), wait)
		interrupt()
	}
}

func (f *Follower) load(ctx context.Context, interrupt context.CancelFunc) *revision.Revision {
	f.mu.Lock()
	asked, look := f.asked, source.Poll
	if f.wanted {
		look = f.look
	}
	f.asked, f.look, f.wanted, f.interrupt = nil, source.Resume, false, interrupt
	f.mu.Unlock()

	loaded := f.loader.Load(ctx, look)
	if ctx.Err() == nil && f.latest.Swap(loaded) != loaded {
		parallel.Signal(f.changed)
	}
	for _, answered := range asked {
		close(answered)
	}
	return loaded
}

// reload returns once a load that began after the call has ended.
func (f *Follower) reload(ctx context.Context, look source.Look) {
	answered := make(chan struct{})
	f.mu.Lock()
	f.asked = append(f.asked, answered)
	f.want(look)
	f.mu.Unlock()
	select {
	case <-answered:
	case <-ctx.Done():
	}
}

// lookNow asks for a load. All who ask before it begins share one.
func (f *Follower) lookNow(look source.Look) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.want(look)
}

// want needs the lock.
func (f *Follower) want(look source.Look) {
	f.look, f.wanted = max(f.look, look), true
	f.interrupt()
}
