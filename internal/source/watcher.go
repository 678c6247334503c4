package source

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
)

const (
	// Quiet is how long a tree must stay unchanged after an edit before it is read.
	Quiet = 100 * time.Millisecond
	// longestEdit is how long a series of edits may delay a read.
	longestEdit = 3 * time.Second
)

// Watcher waits for a change to the files that a poll has read. If the kernel refuses to watch them, Watcher only
// waits for the timeout. It is not safe for concurrent use.
type Watcher struct {
	Log klog.Logger

	notify   *fsnotify.Watcher
	seen     *Inputs
	reported bool
}

// Close ends all watches.
func (w *Watcher) Close() {
	if w.notify != nil {
		_ = w.notify.Close() // nothing is lost with it
	}
}

// Await returns when it is time to poll again: at once if a link was swapped, when a series of edits has ended,
// after timeout, or when ctx ends.
func (w *Watcher) Await(ctx context.Context, seen *Inputs, timeout time.Duration) {
	// A change that happened before its directory was watched has caused no event.
	if len(seen.files) > 0 && w.cover(seen) && seen.ChangedPath() != "" {
		return
	}
	w.await(ctx, timeout)
}

// cover watches the directories that contain what a poll has seen, and no others. It reports whether any watch is
// new.
func (w *Watcher) cover(seen *Inputs) (added bool) {
	if w.notify == nil {
		notify, err := fsnotify.NewWatcher()
		if err != nil {
			w.complain(err)
			return false
		}
		w.notify = notify
	}
	w.seen = seen
	wanted := sets.KeySet(seen.listings)
	for dir := range seen.listings {
		wanted.Insert(path.Dir(dir))
	}
	for name, info := range seen.files {
		if info == nil || !info.IsDir() {
			wanted.Insert(path.Dir(name))
		}
	}
	watched := sets.New(w.notify.WatchList()...)
	for dir := range watched.Difference(wanted) {
		_ = w.notify.Remove(dir) // fails if the directory has gone, and the watch with it
	}
	// Directories that are already watched are added again, because the path may now name another directory.
	for dir := range wanted {
		if err := w.notify.Add(dir); err == nil || errors.Is(err, fs.ErrNotExist) {
			added = added || !watched.Has(dir) && (err == nil || seen.files[dir] != nil)
		} else {
			w.complain(err)
		}
	}
	return added
}

func (w *Watcher) complain(err error) {
	if !w.reported {
		w.Log.Error(err, "Cannot watch the source for changes; it is read every --interval")
	}
	w.reported = true
}

func (w *Watcher) await(ctx context.Context, timeout time.Duration) {
	var events <-chan fsnotify.Event
	var failures <-chan error
	if w.notify != nil {
		events, failures = w.notify.Events, w.notify.Errors
	}
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	var overdue <-chan time.Time
	created := sets.New[string]()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			return
		case <-overdue:
			return
		case err := <-failures:
			// The kernel's queue has overflowed, so anything may have changed.
			w.Log.V(1).Info("Events of the source were lost; reading it again", "err", err)
		case event := <-events:
			name := path.Clean(event.Name)
			if _, isLink := w.seen.links[name]; isLink && event.Has(fsnotify.Create) {
				return
			}
			if !created.Has(name) && !w.matters(name, event) {
				continue
			}
			created.Insert(name)
		}
		timer.Reset(Quiet)
		if overdue == nil {
			overdue = time.After(longestEdit)
		}
	}
}

func (w *Watcher) matters(name string, event fsnotify.Event) bool {
	if _, seen := w.seen.files[name]; seen {
		return true
	}
	_, listed := w.seen.listings[path.Dir(name)]
	return listed && visible(path.Base(name)) && !event.Has(fsnotify.Write)
}
