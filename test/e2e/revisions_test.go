package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// files are the contents of a revision, by name.
type files map[string]string

// swap points a link at a target in one step, as git-sync and kubelet do.
func swap(t testing.TB, link, target string) {
	t.Helper()
	temporary := filepath.Join(filepath.Dir(link), "..tmp-link")
	must(t, os.Symlink(target, temporary))
	must(t, os.Rename(temporary, link))
}

// publisher publishes revisions as git-sync does: a new tree, a swap of the
// link, and the old tree removed at once.
type publisher struct {
	w       *world
	link    string
	current string
	count   int
}

func newPublisher(w *world) *publisher {
	return &publisher{w: w, link: filepath.Join(w.t.TempDir(), w.name)}
}

func (p *publisher) publish(revision files) {
	p.w.t.Helper()
	p.count++
	root, old := filepath.Dir(p.link), p.current
	p.current = filepath.Join(".worktrees", fmt.Sprintf("%040x", p.count))
	must(p.w.t, os.MkdirAll(filepath.Join(root, p.current), 0o750))
	for name, text := range revision {
		writeFile(p.w.t, filepath.Join(root, p.current, name), p.w.expand(text))
	}
	p.w.auditor.Edit(func() { swap(p.w.t, p.link, p.current) })
	if old != "" {
		must(p.w.t, os.RemoveAll(filepath.Join(root, old)))
	}
}

// projectVolume updates dir as kubelet does a ConfigMap volume.
func projectVolume(w *world, dir string, revision files) {
	w.t.Helper()
	must(w.t, os.MkdirAll(dir, 0o750))
	old, _ := os.Readlink(filepath.Join(dir, "..data")) // none the first time
	fresh, err := os.MkdirTemp(dir, "..2030_")
	must(w.t, err)
	for name, text := range revision {
		writeFile(w.t, filepath.Join(fresh, name), w.expand(text))
	}
	swap(w.t, filepath.Join(dir, "..data"), filepath.Base(fresh))
	entries, err := os.ReadDir(dir)
	must(w.t, err)
	for _, entry := range entries {
		if entry.Name() == old || entry.Name()[0] != '.' {
			must(w.t, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	for name := range revision {
		must(w.t, os.Symlink("..data/"+name, filepath.Join(dir, name)))
	}
}
