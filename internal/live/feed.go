package live

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Feed holds the summaries of the objects that match a query.
//
// A feed is like an informer, but it does not restart its watch after a failure. An informer would serve old data
// while it retried. A feed reports that it is stale, so no pass acts on old data, and the next pass opens a new feed.
type Feed struct {
	stop context.CancelFunc

	mu      sync.Mutex
	index   index
	current bool
}

// Open lists the objects that match a query. If changed is not nil, Open also watches the objects until ctx ends, and
// calls changed when an object changes or the feed becomes stale.
func (c *Connection) Open(ctx context.Context, query cluster.Query, changed func(Change)) (*Feed, error) {
	f := &Feed{stop: func() {}, index: newIndex()}
	version, err := c.Visit(ctx, query, func(whole metav1.Object) error {
		f.index.put(Summarize(query.Kind, whole))
		return nil
	})
	f.index.reached = version
	if err == nil && changed != nil {
		err = (&watcher{connection: c, query: query, feed: f, changed: changed}).start(ctx)
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Current reports whether a watch keeps the feed up to date. It returns false for a nil feed.
func (f *Feed) Current() bool {
	if f == nil {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.current
}

// Close ends the watch. The summaries stay readable.
func (f *Feed) Close() {
	f.stop()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.current = false
}

// Object returns an object's summary, or nil. A nil feed has no objects.
func (f *Feed) Object(id manifest.ID) (object *Object) {
	f.use(func(x *index) { object = x.objects[id] })
	return object
}

// use calls action with the feed's index while the feed is locked. It does nothing for a nil feed.
func (f *Feed) use(action func(*index)) {
	if f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		action(&f.index)
	}
}
