package source

import (
	"context"
	"fmt"
	"sync"
	"time"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/source/fetch"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
)

// Look says how much a look at the source asks again.
type Look int

// The looks, each of which asks more than the one before.
const (
	// Resume goes on from the last look, and does not ask again for what kept that one waiting.
	Resume Look = iota
	// Poll asks for the source and for the manifests of its entries.
	Poll
	// Deep also asks for the branches and URLs that kustomizations name.
	Deep
	// Anew lets no earlier copy stand in for what is down, since the cluster may have a later one.
	Anew
)

// lastFetch is what is known of an address.
type lastFetch struct {
	// snapshot is the last good one, and err is set if the last fetch has failed.
	snapshot *fetch.Snapshot
	err      error
	// due is set if the next look must ask the server, polled or not.
	due bool
	// distrusted is set if the snapshot may not stand in.
	distrusted bool
	// slow is set if somebody has stopped waiting for the last fetch.
	slow bool
}

// remotes remembers what has been fetched, from one look to the next. It is safe for concurrent use.
type remotes struct {
	client     *fetch.Client
	background parallel.Background[string, struct{}]

	mu                sync.Mutex
	current, previous map[string]lastFetch
}

func newRemotes(client *fetch.Client, options Options) *remotes {
	r := &remotes{client: client, current: map[string]lastFetch{}}
	r.background.Timeout = options.Timeout
	r.background.Late = func(string) {
		if options.Ready != nil {
			options.Ready()
		}
	}
	return r
}

// begin starts a look, and forgets the addresses that the last ones have not asked for.
func (r *remotes) begin(look Look) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A source that is down names nothing, which says nothing of what it will need.
	if look != Resume && len(r.current) > 1 {
		r.previous, r.current = r.current, map[string]lastFetch{}
	}
	for _, fetches := range []map[string]lastFetch{r.current, r.previous} {
		for key, last := range fetches {
			last.slow = last.slow && look == Resume
			last.due = last.due || look >= Deep
			last.distrusted = last.distrusted || look == Anew
			fetches[key] = last
		}
	}
}

func (r *remotes) last(key string) lastFetch {
	r.mu.Lock()
	defer r.mu.Unlock()
	last, found := r.current[key]
	if !found {
		last = r.previous[key]
		r.current[key] = last
	}
	return last
}

// get asks the server only if it must, and waits no longer than the patience. With an
// error it returns the last good snapshot, if that may stand in.
func (r *remotes) get(ctx context.Context, need channel.Need) (*fetch.Snapshot, error) {
	key := need.Key()
	last := r.last(key)
	if isFixed(need, last.snapshot) {
		return last.snapshot, nil
	}
	current := last.snapshot != nil && last.err == nil && !last.due && !need.Polled
	if !current && !last.slow {
		_, done := r.background.Do(ctx, key, func() struct{} {
			_, _ = r.fetch(ctx, fetch.Request{Address: need.Address}) // it is remembered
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

// isFixed reports whether no server could have anything else for a need.
func isFixed(need channel.Need, snapshot *fetch.Snapshot) bool {
	return snapshot != nil && (need.Pinned() || need.Matches != nil && need.Matches(snapshot.Data))
}

// fetch asks the server, and remembers the outcome.
func (r *remotes) fetch(ctx context.Context, request fetch.Request) (*fetch.Snapshot, error) {
	began := time.Now()
	last := r.last(request.Key())
	request.Known = last.snapshot
	snapshot, err := r.client.Fetch(ctx, request)

	next := lastFetch{snapshot: snapshot}
	if err != nil {
		next = lastFetch{snapshot: last.snapshot, err: err, distrusted: last.distrusted}
	}
	next.slow = r.background.Timeout > 0 && time.Since(began) >= r.background.Timeout
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current[request.Key()] = next
	return snapshot, err
}
