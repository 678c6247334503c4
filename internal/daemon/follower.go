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

// loadTimeout is how long a revision waits for one URL, build or decryption. After that, the other addons go ahead
// without the addon that needs it.
const loadTimeout = 2 * time.Second

// Follower loads a source whenever the source may have changed. It runs in a goroutine of its own, so that no fetch
// or build delays a repair.
type Follower struct {
	loader  *revision.Loader
	latest  atomic.Pointer[revision.Revision]
	changed chan struct{}

	mu sync.Mutex
	// interrupt ends the wait before the next load.
	interrupt context.CancelFunc
	// asked holds a channel for each caller of reload. The channels are closed when the next load ends.
	asked []chan struct{}
	// wanted is set if anybody has asked for the next load. mode is then the highest mode that was asked for.
	wanted bool
	mode   source.PollMode
}

// NewFollower checks location, which need not exist yet.
func NewFollower(location string, options revision.Options) (*Follower, error) {
	f := &Follower{changed: make(chan struct{}, 1), interrupt: func() {}}
	options.Source.Timeout, options.Source.Ready = loadTimeout, func() { f.requestLoad(source.Resume) }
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
	asked, mode := f.asked, source.Poll
	if f.wanted {
		mode = f.mode
	}
	f.asked, f.mode, f.wanted, f.interrupt = nil, source.Resume, false, interrupt
	f.mu.Unlock()

	loaded := f.loader.Load(ctx, mode)
	if ctx.Err() == nil && f.latest.Swap(loaded) != loaded {
		parallel.Signal(f.changed)
	}
	for _, answered := range asked {
		close(answered)
	}
	return loaded
}

// reload asks for a load, and returns when a load that began after the call has ended.
func (f *Follower) reload(ctx context.Context, mode source.PollMode) {
	answered := make(chan struct{})
	f.mu.Lock()
	f.asked = append(f.asked, answered)
	f.want(mode)
	f.mu.Unlock()
	select {
	case <-answered:
	case <-ctx.Done():
	}
}

// requestLoad asks for a load, and does not wait for it. All the requests that arrive before a load begins share that
// load.
func (f *Follower) requestLoad(mode source.PollMode) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.want(mode)
}

// want records a request for a load. The caller must hold the lock.
func (f *Follower) want(mode source.PollMode) {
	f.mode, f.wanted = max(f.mode, mode), true
	f.interrupt()
}
