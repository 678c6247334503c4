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
	// clusterTimeout is how long a page waits for a cluster before it shows the cluster's last answer.
	clusterTimeout = 500 * time.Millisecond
	// A reading younger than freshFor is reused. A reading older than staleAfter is not shown.
	freshFor   = time.Second
	staleAfter = 15 * time.Second
)

// readings keeps each cluster's last answer, so that a slow cluster delays no page.
type readings struct {
	// ctx is the server's context, because a reading goes on after the request that started it has ended.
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
	r.asking.Timeout = clusterTimeout
	return r
}

func (r *readings) fleet(ctx context.Context) fleet.Fleet {
	rowsOf := func(c fleet.Cluster) []fleet.Row { return r.rows(ctx, c) }
	return fleet.Of(parallel.Map(r.clusters, len(r.clusters), rowsOf)...)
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
	message := "It has been asked, and has not answered yet."
	return []fleet.Row{{Context: c.Context, Trouble: fleet.Asking, Message: message}}
}

func (r *readings) lastOf(c fleet.Cluster) reading {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last[c.Context]
}

// row returns the row of a channel in a cluster, or the row that says why the cluster has no status. found is false
// if there is no such row.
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
