package filetree

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing/fstest"
)

// Entry is a file, a directory or a symbolic link of a Tree.
type Entry struct {
	// Name is the entry's path from the top of the tree.
	Name string
	Type fs.FileMode
	// Data is a file's content, or a link's target.
	Data []byte
	// Fault, if set, says why the entry cannot be read. Only an addon that reads the entry fails.
	Fault string
}

// Tree is a file system in memory: an archive, a git commit, an OCI artifact or a prefix in
// a bucket. No entry or link can reach anything outside the tree. A Tree never changes.
type Tree struct {
	entries  []Entry
	byName   map[string]*Entry
	children map[string][]string
}

// New returns a tree of the entries and their parent directories. If two entries have the
// same name, the later entry wins.
func New(entries []Entry) (*Tree, error) {
	t := &Tree{
		entries:  entries,
		byName:   map[string]*Entry{".": {Name: ".", Type: fs.ModeDir}},
		children: map[string][]string{},
	}
	size := 0
	for i, entry := range entries {
		if entry.Name == "." {
			continue
		}
		if !fs.ValidPath(entry.Name) || len(entry.Name) > maxNameLength {
			return nil, fmt.Errorf("entry %.200q lies outside the tree", entry.Name)
		}
		t.add(&entries[i])
		size += len(entry.Data)
		if len(t.byName) > MaxEntries+1 {
			return nil, ErrTooManyEntries
		}
	}
	if size > MaxSourceSize {
		return nil, ErrSourceTooLarge
	}
	for dir := range t.children {
		if !t.byName[dir].Type.IsDir() {
			return nil, fmt.Errorf("entry %q is both a file and a directory", dir)
		}
	}
	return t, nil
}

func (t *Tree) add(entry *Entry) {
	if t.byName[entry.Name] == nil {
		dir := path.Dir(entry.Name)
		if t.byName[dir] == nil {
			t.add(&Entry{Name: dir, Type: fs.ModeDir})
		}
		t.children[dir] = append(t.children[dir], path.Base(entry.Name))
	}
	t.byName[entry.Name] = entry
}

// Entries returns the entries that the tree was made from. The caller must not change them.
func (t *Tree) Entries() []Entry { return t.entries }

// alone returns a file system that holds only the named entry, and the entry's name in it.
// A single fstest.MapFS for the whole tree would scan every file each time it opens a directory.
func (t *Tree) alone(name string) (fstest.MapFS, string) {
	base := path.Base(name)
	if entry := t.byName[name]; entry != nil {
		return fstest.MapFS{base: {Mode: entry.Type, Data: entry.Data}}, base
	}
	return nil, base
}

func (t *Tree) fault(name string) error {
	if entry := t.byName[name]; entry != nil && entry.Fault != "" {
		return errors.New(entry.Fault)
	}
	return nil
}

// Open implements fs.FS. It does not follow symbolic links.
func (t *Tree) Open(name string) (fs.File, error) {
	if err := t.fault(name); err != nil {
		return nil, err
	}
	single, base := t.alone(name)
	return single.Open(base)
}

// Lstat implements fs.ReadLinkFS.
func (t *Tree) Lstat(name string) (fs.FileInfo, error) {
	if err := t.fault(path.Dir(name)); err != nil {
		return nil, err
	}
	single, base := t.alone(name)
	return single.Lstat(base)
}

// ReadLink implements fs.ReadLinkFS.
func (t *Tree) ReadLink(name string) (string, error) {
	single, base := t.alone(name)
	return single.ReadLink(base)
}

// ReadDir implements fs.ReadDirFS.
func (t *Tree) ReadDir(name string) ([]fs.DirEntry, error) {
	if err := t.fault(name); err != nil {
		return nil, err
	}
	var entries []fs.DirEntry
	for _, child := range t.children[name] {
		info, err := t.Lstat(path.Join(name, child))
		if err != nil {
			return nil, err
		}
		entries = append(entries, fs.FileInfoToDirEntry(info))
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}
