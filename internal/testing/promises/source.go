package promises

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing/fstest"
	"time"

	"channeld.io/channeld/pkg/channel"
)

// maxDepth ends a walk through symbolic links that form a loop.
const maxDepth = 12

// source is where one command reads its manifests.
type source struct {
	// location is the command's argument. It is a path unless the source is remote.
	location string
	// roots are the directories and files whose content a snapshot holds.
	roots      []string
	namespace  string
	invocation string
	cache      channel.Cache
}

// newSource always includes the test's directory, because tests publish remote sources from there.
func newSource(process *exec.Cmd, location, dir string) *source {
	s := &source{location: location, roots: []string{dir}, invocation: fmt.Sprint(process.Args, process.Env)}
	if filepath.IsAbs(location) && !strings.HasPrefix(location, dir) {
		s.roots = append(s.roots, location)
	}
	for i, value := range process.Args[1:] {
		switch process.Args[i] {
		case "-n":
			s.namespace = value
		case "--vars-from":
			s.roots = append(s.roots, value)
		}
	}
	return s
}

// snapshot reads the files now. It renders them only when a rule asks, which most tests never cause.
func (s *source) snapshot(store *fileStore) Snapshot {
	now, files := time.Now(), fstest.MapFS{}
	for _, root := range s.roots {
		store.read(files, root, 0)
	}
	digest := sha256.New()
	fmt.Fprintln(digest, s.invocation)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(digest, "%q %p\n", name, files[name]) // The store has one address for each content.
	}
	declared := sync.OnceValue(func() map[Object]Declaration { return s.declarations(files) })
	return Snapshot{First: now, Last: now, Digest: string(digest.Sum(nil)), Declared: declared}
}

// fileStore holds each content once, however many snapshots have it.
type fileStore struct {
	byDigest map[[sha256.Size]byte]*fstest.MapFile
}

// read adds a file, or all files below a directory, to files. It follows symbolic links.
// It leaves out what it cannot read, since tests make sources that are missing or broken.
func (s *fileStore) read(files fstest.MapFS, name string, depth int) {
	info, err := os.Stat(name)
	switch {
	case err != nil || depth > maxDepth || path.Base(name) == ".git":
	case info.IsDir():
		entries, _ := os.ReadDir(name)
		for _, entry := range entries {
			s.read(files, path.Join(name, entry.Name()), depth+1)
		}
	case info.Mode().IsRegular():
		if content, err := os.ReadFile(name); err == nil {
			files[strings.TrimPrefix(name, "/")] = s.intern(content)
		}
	}
}

func (s *fileStore) intern(content []byte) *fstest.MapFile {
	if s.byDigest == nil {
		s.byDigest = map[[sha256.Size]byte]*fstest.MapFile{}
	}
	digest := sha256.Sum256(content)
	if s.byDigest[digest] == nil {
		s.byDigest[digest] = &fstest.MapFile{Data: content}
	}
	return s.byDigest[digest]
}
