package files

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"

	"channeld.io/channeld/internal/source/filetree"
)

// lfsPointer begins the text that Git LFS commits in place of a file.
const lfsPointer = "version https://git-lfs.github.com/spec/"

// maxLinks is Linux's limit on the links in one path.
const maxLinks = 40

// These errors say why a path cannot be followed.
var (
	ErrLinkCycle = errors.New("symbolic links form a cycle")
	ErrOutside   = errors.New("the path leads outside the source")
)

var errLFS = errors.New("this is a pointer to a file in Git LFS, which has not been fetched: commit the file itself")

// Reader reads a source and the remote trees that are mounted beside it. A Reader is safe
// for concurrent use. Its errors name no path, so that the caller can add Place.Shown.
type Reader struct {
	source fs.FS
	usage  *Usage
	// mounts holds a mount for each directory at which a remote tree appears.
	mounts sync.Map
}

// NewReader returns a Reader that counts the bytes which it reads in usage.
func NewReader(source fs.FS, usage *Usage) *Reader { return &Reader{source: source, usage: usage} }

// ReplaceSource is for a source that turns out to be an archive: from now on the Reader
// reads the unpacked tree. No other goroutine may be using the Reader yet.
func (r *Reader) ReplaceSource(tree fs.FS) { r.source = tree }

// Enter returns the place that a path leads to from a directory. Enter resolves links itself,
// so that the file system sees each link and can later check whether the link has changed.
func (r *Reader) Enter(dir Place, name string) (Place, error) {
	at := Place{Shown: path.Join(dir.Shown, name), Real: dir.Real, Mode: fs.ModeDir}
	// An absolute path in a remote tree starts at the top of that tree.
	if path.IsAbs(name) {
		at.Shown, at.Real = name, TreeOf(dir.Real)
	}
	pending := strings.Split(name, "/")
	own := len(pending) // This many pending elements come from name, and not from a link.
	for links := 0; len(pending) > 0; {
		next, fromLink := path.Join(at.Real, pending[0]), len(pending) > own
		pending = pending[1:]
		own = min(own, len(pending))
		if next == ".." || IsRemote(at.Real) && TreeOf(next) != TreeOf(at.Real) {
			return at, ErrOutside
		}
		info, err := r.Lstat(next)
		if errors.Is(err, fs.ErrNotExist) && fromLink {
			return at, fmt.Errorf("a symbolic link leads nowhere: %w", fs.ErrNotExist)
		} else if err != nil {
			return at, err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at.Real, at.Mode = next, info.Mode().Type()
			continue
		}
		target, err := fs.ReadLink(r.resolve(next))
		if err != nil {
			return at, withoutPath(err)
		}
		links++
		if links > maxLinks {
			return at, ErrLinkCycle
		}
		if path.IsAbs(target) {
			at.Real = TreeOf(at.Real)
		}
		pending = append(strings.Split(target, "/"), pending...)
	}
	return at, nil
}

// Read returns the content of a file, unless the file or the source is over a limit.
func (r *Reader) Read(file Place) ([]byte, error) {
	if !file.Mode.IsRegular() {
		return nil, errors.New("not a regular file")
	}
	if err := r.usage.Err(); err != nil {
		return nil, err
	}
	tree, name := r.resolve(file.Real)
	f, err := tree.Open(name)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, withoutPath(err)
	}
	data, err := filetree.ReadLimited(f, info.Size())
	r.usage.AddBytes(len(data))
	if bytes.HasPrefix(data, []byte(lfsPointer)) {
		return nil, errLFS
	}
	return data, withoutPath(err)
}

// Lstat describes the file at a real path, and does not follow a link.
func (r *Reader) Lstat(realPath string) (fs.FileInfo, error) {
	info, err := fs.Lstat(r.resolve(realPath))
	return info, withoutPath(err)
}

// ReadDir returns the entries of a directory, sorted by name.
func (r *Reader) ReadDir(dir Place) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(r.resolve(dir.Real))
	return entries, withoutPath(err)
}

// Names returns the sorted names of the entries of a directory.
func (r *Reader) Names(dir Place) ([]string, error) {
	entries, err := r.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// withoutPath removes the real path from an error. The real path may name the directory of
// one commit, so the same fault would read differently after every commit.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
