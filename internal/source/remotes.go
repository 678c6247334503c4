package source

import (
	"context"
	"fmt"
	"sync"
	"time"

	"channeld.io/channeld/internal/base/generations"
	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/source/fetch"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
)

// lastFetch is what is known about an address.
type lastFetch struct {
	// snapshot is from the last fetch that has succeeded. err is set if a later fetch has failed.
	snapshot *fetch.Snapshot
	err      error
	// due is set if the next poll must ask the server, even for an address that is not normally polled.
	due bool
	// distrusted is set if the snapshot may not be used while the server is down.
	distrusted bool
	// slow is set if the last fetch took longer than the timeout.
	slow bool
}

// remotes remembers what has been fetched, from one poll to the next. It is safe for concurrent use.
type remotes struct {
	client     *fetch.Client
	background parallel.Background[string, struct{}]

	mu      sync.Mutex
	fetches generations.Map[string, *lastFetch]
}

func newRemotes(client *fetch.Client, options Options) *remotes {
	r := &remotes{client: client}
	r.background.Timeout = options.Timeout
	r.background.Late = func(string) {
		if options.Ready != nil {
			options.Ready()
		}
	}
	return r
}

// begin starts a poll, and forgets the addresses that the last poll has not asked for.
func (r *remotes) begin(mode PollMode) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// If the last poll has asked only for the source, the source may have been down. The other addresses are
	// then kept, because the source may need them again.
	if mode != Resume && r.fetches.Used() > 1 {
		r.fetches.Age()
	}
	for last := range r.fetches.Values() {
		last.slow = last.slow && mode == Resume
		last.due = last.due || mode >= PollAll
		last.distrusted = last.distrusted || mode == PollWithoutFallback
	}
}

// last returns a copy of what is known about an address, and counts the address as used.
func (r *remotes) last(key string) lastFetch {
	r.mu.Lock()
	defer r.mu.Unlock()
	last, found := r.fetches.Get(key)
	if !found {
		last = &lastFetch{}
		r.fetches.Put(key, last)
	}
	return *last
}

// get returns the snapshot for a need. It asks the server only if it has to, and waits no longer than the timeout.
// With an error it also returns the last good snapshot, unless that is distrusted.
func (r *remotes) get(ctx context.Context, need channel.Need) (*fetch.Snapshot, error) {
	key := need.Key()
	last := r.last(key)
	if isFixed(need, last.snapshot) {
		return last.snapshot, nil
	}
	current := last.snapshot != nil && last.err == nil && !last.due && !need.Polled
	if !current && !last.slow {
		_, done := r.background.Do(ctx, key, func() struct{} {
			_, _ = r.fetch(ctx, fetch.Request{Address: need.Address}) // fetch records the outcome
			return struct{}{}
		})
		last = r.last(key)
		if !done {
			last.err = fmt.Errorf("%s: %w", need.Address, spec.ErrStillLoading)
		}
	} else {
		r.background.Discard(key)
	}
	if last.err != nil && last.distrusted {
		return nil, last.err
	}
	return last.snapshot, last.err
}

// isFixed reports whether a snapshot is the only possible answer to a need, because the need names a commit, a
// digest or a hash.
func isFixed(need channel.Need, snapshot *fetch.Snapshot) bool {
	return snapshot != nil && (need.Pinned() || need.Matches != nil && need.Matches(snapshot.Data))
}

// fetch asks the server, and remembers the outcome.
func (r *remotes) fetch(ctx context.Context, request fetch.Request) (*fetch.Snapshot, error) {
	began := time.Now()
	last := r.last(request.Key())
	request.Known = last.snapshot
	snapshot, err := r.client.Fetch(ctx, request)
	// An outage keeps its first error. A new text at each poll would be reported as a new failure each time.
	if fetch.IsOutage(err) && fetch.IsOutage(last.err) {
		err = last.err
	}

	next := lastFetch{snapshot: snapshot}
	if err != nil {
		next = lastFetch{snapshot: last.snapshot, err: err, distrusted: last.distrusted}
	}
	next.slow = r.background.Timeout > 0 && time.Since(began) >= r.background.Timeout
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fetches.Put(request.Key(), &next)
	return snapshot, err
}
