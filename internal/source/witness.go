package source

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// witness is the machine's file system, remembering all that was seen of it. The
// same memory tells whether a read was of one revision, and what to watch.
type witness struct {
	mu       sync.Mutex
	files    map[string]fs.FileInfo // by absolute path; nil if it was not there
	listings map[string][]string
	links    map[string]string
	// restless is a path that differed between two looks, or was being written.
	restless string
	// unfinished is a file whose writer still has it open.
	unfinished string
}

func newWitness() *witness {
	return &witness{files: map[string]fs.FileInfo{}, listings: map[string][]string{}, links: map[string]string{}}
}

func absolute(name string) string { return path.Join("/", name) }

func (w *witness) note(name string, info fs.FileInfo) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if before, seen := w.files[name]; seen && !same(before, info) {
		w.restless = name
	}
	w.files[name] = info
}

func (w *witness) Lstat(name string) (fs.FileInfo, error) {
	info, err := os.Lstat(absolute(name))
	w.note(absolute(name), info)
	return info, err
}

func (w *witness) ReadLink(name string) (string, error) {
	target, err := os.Readlink(absolute(name))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.links[absolute(name)] = target
	return target, err
}

func (w *witness) Open(name string) (fs.File, error) {
	info, err := w.Lstat(name)
	if err != nil {
		return nil, err
	}
	// Without O_NONBLOCK, a named pipe put in the file's place would block for ever.
	file, err := os.OpenFile(absolute(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if age := time.Since(info.ModTime()).Abs(); age < writerGivenUp && openForWriting(file) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.unfinished = absolute(name); age < writerWindow {
			w.restless = w.unfinished
		}
	}
	return file, nil
}

func (w *witness) ReadDir(name string) ([]fs.DirEntry, error) {
	if _, err := w.Lstat(name); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(absolute(name))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listings[absolute(name)] = visibleNames(entries)
	return entries, err
}

// visible leaves out the names that are never read, such as an editor's swap file.
func visible(name string) bool {
	return !strings.HasPrefix(name, ".") || name == ".channeldignore"
}

func visibleNames(entries []fs.DirEntry) []string {
	var names []string
	for _, entry := range entries {
		if visible(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// moved returns a path that is no longer as it was seen, or "".
func (w *witness) moved() string {
	if w.restless != "" {
		return w.restless
	}
	for name, before := range w.listings {
		if entries, _ := os.ReadDir(name); !slices.Equal(before, visibleNames(entries)) {
			return name
		}
	}
	for name, before := range w.files {
		if now, _ := os.Lstat(name); !same(before, now) {
			return name
		}
	}
	// Links come last: an old tree is taken apart only after its link has moved.
	for name, before := range w.links {
		if now, _ := os.Readlink(name); now != before {
			return name
		}
	}
	return ""
}

func same(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Mode() == b.Mode() && (a.IsDir() || a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()))
}

var worktree = regexp.MustCompile(`(?:^|/)\.worktrees/([0-9a-f]{40,64})$`)

// commit returns the commit that git-sync's link named, if just one was followed.
func (w *witness) commit() string {
	commit := ""
	for _, target := range w.links {
		if match := worktree.FindStringSubmatch(target); match != nil {
			if commit != "" && commit != match[1] {
				return ""
			}
			commit = match[1]
		}
	}
	return commit
}
