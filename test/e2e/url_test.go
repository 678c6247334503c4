package e2e

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAURLWithNoETagIsFollowedBackToAnOlderFile(t *testing.T) {
	w := newWorld(t)
	publish := func(value string, age time.Duration) {
		w.write("next", configMap("a", "data: {a: "+value+"}"))
		next := filepath.Join(w.dir, "next")
		must(t, os.Chtimes(next, time.Time{}, time.Now().Add(-age)))
		must(t, os.Rename(next, filepath.Join(w.dir, "a.yaml")))
	}
	publish("new", time.Hour)
	base, _ := serveSource(w)
	w.runOn(base+"/a.yaml", "--interval", "100ms")
	w.awaitField("ConfigMap/a", ".data.a", "new")
	publish("old", 2*time.Hour)
	w.awaitField("ConfigMap/a", ".data.a", "old")
}
