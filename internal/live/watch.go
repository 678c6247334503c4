package live

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
)

// shortestWatch is the least time between two attempts to watch one query.
const shortestWatch = time.Second

// follow starts to watch from where the list ended.
func (f *Feed) follow(ctx context.Context, c *Connection, changed func()) error {
	catalog, err := c.Catalog(ctx)
	if err != nil {
		return err
	}
	resource, err := catalog.Find(f.query.Kind, f.query.Version)
	if err != nil {
		return err
	}
	ctx, f.stop = context.WithCancel(ctx)
	// Only this function's goroutine writes reached from here on.
	open := func() (watch.Interface, error) {
		options := metav1.ListOptions{LabelSelector: f.query.Labels, FieldSelector: f.query.Fields, ResourceVersion: f.reached, AllowWatchBookmarks: true}
		if f.query.Content {
			return c.streams.Objects(resource, f.query.Namespace).Watch(ctx, options)
		}
		return c.streams.Metadata.Resource(resource.GroupVersionResource).Namespace(f.query.Namespace).Watch(ctx, options)
	}
	// The first request has no timeout of its own, and a pass waits for it.
	giveUp := time.AfterFunc(requestTimeout, f.stop)
	stream, err := open()
	if giveUp.Stop(); err != nil {
		f.stop()
		return fmt.Errorf("watching %s: %w", resource.GroupResource(), err)
	}
	f.current = true
	go func() {
		began := time.Now()
		// The server ends every watch after a while; that is no fault.
		for f.consume(stream, changed) && time.Since(began) > shortestWatch {
			began = time.Now()
			if stream, err = open(); err != nil {
				break
			}
		}
		if ctx.Err() == nil {
			klog.FromContext(ctx).V(2).Info("A watch ended; listing again", "resource", resource.GroupResource().String())
			f.Close()
			c.Forget()
			time.AfterFunc(shortestWatch-time.Since(began), changed)
		}
	}()
	return nil
}

// consume reports whether the stream ended without an error.
func (f *Feed) consume(stream watch.Interface, changed func()) bool {
	defer stream.Stop()
	for event := range stream.ResultChan() {
		whole, err := meta.Accessor(event.Object)
		switch {
		case event.Type == watch.Error || err != nil:
			return false
		case event.Type == watch.Bookmark:
			f.mu.Lock()
			f.reached = whole.GetResourceVersion()
			f.mu.Unlock()
		case f.observed(Summarize(f.query.Kind, whole), event.Type == watch.Deleted):
			changed()
		}
	}
	return true
}
