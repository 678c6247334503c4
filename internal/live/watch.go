package live

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"

	"channeld.io/channeld/pkg/cluster"
)

const (
	// watchTerm is the time after which the server is asked to end each watch. It is shorter than the minute after which
	// load balancers cut an idle connection. If a watch is still open watchSlack after that, its connection has stalled.
	watchTerm  = 50 * time.Second
	watchSlack = 10 * time.Second
	// shortestWatch is the least time between two lists of one query.
	shortestWatch = time.Second
)

// watcher keeps a feed current.
type watcher struct {
	connection *Connection
	query      cluster.Query
	feed       *Feed
	changed    func(Change)
	resource   cluster.Resource
}

// stream is one watch request.
type stream struct {
	watch.Interface
	began  time.Time
	cancel context.CancelFunc
}

// start watches from where the list ended.
func (w *watcher) start(ctx context.Context) error {
	catalog, err := w.connection.Catalog(ctx)
	if err != nil {
		return err
	}
	w.resource, err = catalog.Find(w.query.Kind, w.query.Version)
	if err != nil {
		return err
	}
	ctx, w.feed.stop = context.WithCancel(ctx)
	first, err := w.open(ctx)
	if err != nil {
		w.feed.stop()
		return fmt.Errorf("watching %s: %w", w.resource.GroupResource(), err)
	}
	w.feed.current = true
	go w.run(ctx, first)
	return nil
}

func (w *watcher) open(ctx context.Context) (s stream, err error) {
	options := metav1.ListOptions{
		LabelSelector:       w.query.Labels,
		FieldSelector:       w.query.Fields,
		AllowWatchBookmarks: true,
		TimeoutSeconds:      new(int64(watchTerm.Seconds())),
	}
	w.feed.use(func(x *index) { options.ResourceVersion = x.reached })
	s.began = time.Now()
	ctx, s.cancel = context.WithTimeout(ctx, watchTerm+watchSlack)
	clients := &w.connection.streams
	if w.query.Content {
		s.Interface, err = clients.Objects(w.resource, w.query.Namespace).Watch(ctx, options)
	} else {
		resource := clients.Metadata.Resource(w.resource.GroupVersionResource)
		s.Interface, err = resource.Namespace(w.query.Namespace).Watch(ctx, options)
	}
	if err != nil {
		s.cancel()
	}
	return s, err
}

func (w *watcher) run(ctx context.Context, s stream) {
	for w.consume(s) && endedOnTime(time.Since(s.began)) {
		next, err := w.open(ctx)
		if err != nil {
			break
		}
		s = next
	}
	if ctx.Err() == nil {
		klog.FromContext(ctx).V(2).Info("A watch ended; listing again", "resource", w.resource.GroupResource().String())
		w.feed.Close()
		w.connection.Forget()
		time.AfterFunc(shortestWatch-time.Since(s.began), func() { w.changed(Change{Kind: w.query.Kind}) })
	}
}

// endedOnTime reports whether a watch may be resumed. A watch that ended early may have lost its server, and etcd may
// have been restored since. The watch's resourceVersion would then be in the future, and a resumed watch would report
// nothing and no error.
func endedOnTime(lasted time.Duration) bool {
	return lasted > watchTerm-time.Second && lasted < watchTerm+watchSlack
}

// consume stores the events of a stream until it ends. It reports whether the stream ended without an error.
func (w *watcher) consume(s stream) bool {
	defer s.cancel()
	defer s.Stop()
	for event := range s.ResultChan() {
		whole, err := meta.Accessor(event.Object)
		if event.Type == watch.Error || err != nil {
			return false
		}
		if event.Type == watch.Bookmark {
			w.feed.use(func(x *index) { x.reached = whole.GetResourceVersion() })
			continue
		}
		object := Summarize(w.query.Kind, whole)
		var change Change
		var isNew bool
		w.feed.use(func(x *index) { change, isNew = x.observed(object, event.Type == watch.Deleted) })
		// With a field selector, the caller also cares about content that the summary does not show.
		if isNew && (w.query.Fields != "" || !change.onlyStatus()) {
			change.Kind = w.query.Kind
			w.changed(change)
		}
	}
	return true
}
