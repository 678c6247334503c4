package source

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
)

// checkWakes fails unless Await returns by itself.
func checkWakes(t *testing.T, w *Watcher, seen *Inputs, timeout time.Duration) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	w.Await(ctx, seen, timeout)
	if ctx.Err() != nil {
		t.Fatal("the wait did not end")
	}
}

func TestAChangeBeforeTheWatchBeganStartsARead(t *testing.T) {
	dir := t.TempDir()
	seen := readDir(t, dir)
	must(t, os.WriteFile(dir+"/a.yaml", nil, 0o600))
	var w Watcher
	defer w.Close()
	checkWakes(t, &w, seen, time.Hour)
}

func TestOnlyEventsOfWhatIsReadMatter(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/a.yaml", nil, 0o600))
	w := Watcher{seen: readDir(t, dir)}
	for event, want := range map[fsnotify.Event]bool{
		{Name: dir + "/a.yaml", Op: fsnotify.Write}:           true,
		{Name: dir + "/b.yaml", Op: fsnotify.Create}:          true,
		{Name: dir + "/.channeldignore", Op: fsnotify.Create}: true,
		{Name: dir, Op: fsnotify.Rename}:                      true,
		{Name: dir + "/.a.yaml.swp", Op: fsnotify.Create}:     false,
		{Name: dir + "/unread.log", Op: fsnotify.Write}:       false,
		{Name: dir + "-neighbour", Op: fsnotify.Create}:       false,
	} {
		if got := w.matters(event.Name, event); got != want {
			t.Errorf("%s: got %t", event, got)
		}
	}
}

func TestAnOverflowOfTheWatchersQueueStartsARead(t *testing.T) {
	lost := make(chan error, 1)
	lost <- fsnotify.ErrEventOverflow
	w := Watcher{notify: &fsnotify.Watcher{Errors: lost}}
	checkWakes(t, &w, &Inputs{}, time.Hour)
}

func TestAWatchThatIsRefusedIsReported(t *testing.T) {
	notify, err := fsnotify.NewWatcher()
	must(t, err)
	w := Watcher{notify: notify}
	w.Close() // from now on it refuses every watch, as at the kernel's limit
	if added := w.cover(readDir(t, t.TempDir())); added || !w.reported {
		t.Errorf("added is %t, and reported is %t", added, w.reported)
	}
}

func TestWithNoWatchTheIntervalEndsTheWait(t *testing.T) {
	checkWakes(t, &Watcher{}, &Inputs{}, time.Millisecond)
}
