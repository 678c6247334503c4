package ui

import (
	"context"
	"slices"
	"sync"
	"time"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/report/fleet"
)

const (
	// patience is how long a page waits for a cluster, before it shows what that said last.
	patience = 500 * time.Millisecond
	// A reading serves all pages for freshFor, and none after staleAfter.
	freshFor   = time.Second
	staleAfter = 15 * time.Second
)

// readings keeps what each cluster said last, so that a slow one holds up no page.
type readings struct {
	// ctx outlasts the request that has begun a reading.
	ctx      context.Context
	clusters []fleet.Cluster
	query    fleet.Query
	asking   parallel.Background[string, struct{}]

	mu   sync.Mutex
	last map[string]reading
}

type reading struct {
	rows []fleet.Row
	at   time.Time
}

func newReadings(ctx context.Context, clusters []fleet.Cluster, query fleet.Query) *readings {
	r := &readings{ctx: ctx, clusters: clusters, query: query, last: map[string]reading{}}
	r.asking.Timeout = patience
	return r
}

func (r *readings) fleet(ctx context.Context) fleet.Fleet {
	return fleet.Of(parallel.Map(r.clusters, len(r.clusters), func(c fleet.Cluster) []fleet.Row { return r.rows(ctx, c) })...)
}

func (r *readings) rows(ctx context.Context, c fleet.Cluster) []fleet.Row {
	if time.Since(r.lastOf(c).at) > freshFor {
		r.asking.Discard(c.Context)
		r.asking.Do(ctx, c.Context, func() struct{} {
			rows := c.Read(r.ctx, r.query)
			r.mu.Lock()
			defer r.mu.Unlock()
			r.last[c.Context] = reading{rows, time.Now()}
			return struct{}{}
		})
	}
	if last := r.lastOf(c); time.Since(last.at) < staleAfter+r.query.Timeout {
		return last.rows
	}
	return []fleet.Row{{Context: c.Context, Trouble: fleet.Asking, Message: "It has been asked, and has not answered yet."}}
}

func (r *readings) lastOf(c fleet.Cluster) reading {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last[c.Context]
}

// row returns a channel of a cluster, or that cluster's trouble. found is false if there is neither.
func (r *readings) row(ctx context.Context, context, channel string) (c fleet.Cluster, row fleet.Row, found bool) {
	at := slices.IndexFunc(r.clusters, func(c fleet.Cluster) bool { return c.Context == context })
	if at < 0 {
		return c, row, false
	}
	for _, row := range r.rows(ctx, r.clusters[at]) {
		if row.Status == nil || row.Channel == channel {
			return r.clusters[at], row, true
		}
	}
	return c, row, false
}
