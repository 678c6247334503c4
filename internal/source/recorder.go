package source

import (
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"
	"time"
)

// writerWindow is how long after its last write a file that is still open for writing counts as incomplete. After
// that time its objects are applied, and only deletes wait.
const writerWindow = 5 * time.Second

// recorder is the file system of this machine. It records everything that is read through it.
type recorder struct {
	mu   sync.Mutex
	seen Inputs
}

func newRecorder() *recorder {
	return &recorder{seen: Inputs{
		files:     map[string]fs.FileInfo{},
		contents:  map[string]digest{},
		listings:  map[string][]string{},
		links:     map[string]string{},
		downloads: map[string]download{},
	}}
}

func (r *recorder) note(change func(*Inputs)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.seen)
}

// snapshot returns a copy, because a build that has passed its timeout may still be reading.
func (r *recorder) snapshot() *Inputs {
	r.mu.Lock()
	defer r.mu.Unlock()
	return &Inputs{
		files:     maps.Clone(r.seen.files),
		contents:  maps.Clone(r.seen.contents),
		listings:  maps.Clone(r.seen.listings),
		links:     maps.Clone(r.seen.links),
		downloads: maps.Clone(r.seen.downloads),
		torn:      r.seen.torn,
	}
}

func absolute(name string) string { return path.Join("/", name) }

func (r *recorder) Lstat(name string) (fs.FileInfo, error) {
	name = absolute(name)
	info, err := os.Lstat(name)
	r.note(func(seen *Inputs) {
		if before, known := seen.files[name]; known && !same(before, info) {
			seen.torn = name
		}
		seen.files[name] = info
	})
	return info, err
}

func (r *recorder) ReadLink(name string) (string, error) {
	target, err := os.Readlink(absolute(name))
	r.note(func(seen *Inputs) { seen.links[absolute(name)] = target })
	return target, err
}

func (r *recorder) ReadDir(name string) ([]fs.DirEntry, error) {
	if _, err := r.Lstat(name); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(absolute(name))
	r.note(func(seen *Inputs) { seen.listings[absolute(name)] = visibleNames(entries) })
	return entries, err
}

func (r *recorder) Open(name string) (fs.File, error) {
	info, err := r.Lstat(name)
	if err != nil {
		return nil, err
	}
	file, err := openFile(absolute(name))
	if err != nil {
		return nil, err
	}
	if time.Since(info.ModTime()).Abs() < writerWindow && writerOf(file) == writerPresent {
		r.note(func(seen *Inputs) { seen.torn = absolute(name) })
	}
	return &hashedFile{File: file, name: absolute(name), hash: sha256.New(), recorder: r}, nil
}

// openFile opens a file for reading. It does not block if a named pipe has replaced the file.
func openFile(name string) (*os.File, error) {
	return os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// hashedFile records the digest of a file's content when the file has been read to the end.
type hashedFile struct {
	fs.File
	name     string
	hash     hash.Hash
	recorder *recorder
}

func (f *hashedFile) Read(buffer []byte) (int, error) {
	n, err := f.File.Read(buffer)
	f.hash.Write(buffer[:n])
	if errors.Is(err, io.EOF) {
		f.recorder.note(func(seen *Inputs) { seen.contents[f.name] = digest(f.hash.Sum(nil)) })
	}
	return n, err
}

func (r *recorder) noteDownload(d download) {
	r.note(func(seen *Inputs) { seen.downloads[d.request.Key()] = d })
}

// visible is false for the names that channeld never reads, such as an editor's swap file.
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
