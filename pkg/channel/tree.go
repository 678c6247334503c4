package channel

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"channeld.io/channeld/internal/source/filetree"
)

// place is a file or a directory of the source.
type place struct {
	shown string // as people know it: from the top of the source, through links
	real  string // in the file system, with no link in it
	mode  fs.FileMode
}

// lfsPointer begins the text that Git LFS commits in the place of a file.
const lfsPointer = "version https://git-lfs.github.com/spec/"

// maxLinks is Linux's limit on links in one path.
const maxLinks = 40

var (
	errLinkCycle = errors.New("symbolic links form a cycle")
	errLFS       = errors.New("this is a pointer to a file in Git LFS, which has not been fetched: commit the file itself")
	errOutside   = errors.New("the path leads outside the source")
)

// enter returns the place that name leads to from dir. It resolves links itself
// so that the file system sees, and can later check, each one.
func (l *loader) enter(dir place, name string) (place, error) {
	at := place{shown: path.Join(dir.shown, name), real: dir.real, mode: fs.ModeDir}
	// A path that begins in a remote tree stays in it.
	if path.IsAbs(name) {
		at.shown, at.real = name, mountOf(dir.real)
	}
	pending := strings.Split(name, "/")
	own := len(pending) // how many of the pending elements are name's, and not a link's
	for links := 0; len(pending) > 0; {
		next, fromLink := path.Join(at.real, pending[0]), len(pending) > own
		pending = pending[1:]
		own = min(own, len(pending))
		if tree := mountOf(at.real); next == ".." || tree != "." && mountOf(next) != tree {
			return at, errOutside
		}
		info, err := fs.Lstat(l.fsys, next)
		if errors.Is(err, fs.ErrNotExist) && fromLink {
			return at, fmt.Errorf("a symbolic link leads nowhere: %w", fs.ErrNotExist)
		} else if err != nil {
			return at, bare(err)
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at.real, at.mode = next, info.Mode().Type()
			continue
		}
		target, err := fs.ReadLink(l.fsys, next)
		if err != nil {
			return at, bare(err)
		}
		links++
		if links > maxLinks {
			return at, errLinkCycle
		}
		if path.IsAbs(target) {
			at.real = mountOf(at.real)
		}
		pending = append(strings.Split(target, "/"), pending...)
	}
	return at, nil
}

// bare drops the real path from an error. It names a revision's directory, so
// the same fault would read differently after every commit.
func bare(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// read returns a file's bytes, within the limits.
func (l *loader) read(file place) ([]byte, error) {
	if !file.mode.IsRegular() {
		return nil, errors.New("not a regular file")
	}
	if err := l.overLimit(); err != nil {
		return nil, err
	}
	f, err := l.fsys.Open(file.real)
	if err != nil {
		return nil, bare(err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, bare(err)
	}
	data, err := filetree.ReadLimited(f, info.Size())
	l.bytes.Add(int64(len(data)))
	if bytes.HasPrefix(data, []byte(lfsPointer)) {
		return nil, errLFS
	}
	return data, bare(err)
}
