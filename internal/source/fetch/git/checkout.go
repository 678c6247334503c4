package git

import (
	"cmp"
	"io/fs"
	"path"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"channeld.io/channeld/internal/source/fetch"
	"channeld.io/channeld/internal/source/fetch/git/pack"
	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/manifest"
)

const (
	submoduleFault = "this is a git submodule, which is not fetched: name its repository by URL, or run git-sync"
	// maxPath is Linux's limit on the length of a path. It also limits the depth of a tree.
	maxPath = 4096
)

// finder returns the object with a hash, from a pack or from a repository on disk.
type finder func(plumbing.Hash) (pack.Object, error)

// checkout collects the files of one commit.
type checkout struct {
	find finder
	// known are the objects of the last snapshot, and used are the objects of this commit.
	known, used pack.Objects
	entries     []filetree.Entry
	// decoded counts the entries of all decoded trees, and size the bytes of all files.
	decoded, size int
}

// checkOut returns the files of the commit that a ref points to. known is the last snapshot, or nil.
func checkOut(ref plumbing.Hash, known *fetch.Snapshot, find finder) (*fetch.Snapshot, error) {
	known = cmp.Or(known, &fetch.Snapshot{})
	c := checkout{find: find, known: known.GitObjects, used: pack.Objects{}}
	hash, commit, err := c.commit(ref)
	if err != nil {
		return nil, err
	}
	if err := c.addDirectory(".", commit.TreeHash); err != nil {
		return nil, err
	}
	snapshot, err := fetch.TreeSnapshot(c.entries, hash.String())
	snapshot.GitRef, snapshot.GitObjects = ref.String(), c.used
	snapshot.Ancestors = ancestors(commit, known, find)
	return snapshot, err
}

func (c *checkout) object(hash plumbing.Hash) (found pack.Object, err error) {
	found, isKnown := c.known[hash]
	if !isKnown {
		found, err = c.find(hash)
	}
	c.used[hash] = found
	return found, err
}

// commit follows annotated tags until it reaches a commit, and returns that commit with its hash.
func (c *checkout) commit(hash plumbing.Hash) (plumbing.Hash, *object.Commit, error) {
	for {
		found, err := c.object(hash)
		if err != nil {
			return hash, nil, err
		}
		if found.Type != plumbing.TagObject {
			commit, err := found.Commit()
			return hash, commit, err
		}
		hash, err = found.TagTarget()
		if err != nil {
			return hash, nil, err
		}
	}
}

func (c *checkout) addDirectory(dir string, hash plumbing.Hash) error {
	tree, err := c.object(hash)
	if err != nil {
		return err
	}
	entries, err := tree.TreeEntries()
	c.decoded += len(entries)
	switch {
	case err != nil:
		return err
	case c.decoded > filetree.MaxEntries:
		return filetree.ErrTooManyEntries
	case len(dir) > maxPath:
		return pack.ErrDamagedTree
	}
	for _, entry := range entries {
		if err := c.addEntry(path.Join(dir, entry.Name), entry.Mode, entry.Hash); err != nil {
			return err
		}
	}
	return nil
}

func (c *checkout) addEntry(name string, mode filemode.FileMode, hash plumbing.Hash) error {
	switch {
	case c.size > filetree.MaxSourceSize:
		return filetree.ErrSourceTooLarge
	case mode == filemode.Dir:
		c.entries = append(c.entries, filetree.Entry{Name: name, Type: fs.ModeDir})
		return c.addDirectory(name, hash)
	case mode == filemode.Submodule:
		c.entries = append(c.entries, filetree.Entry{Name: name, Type: fs.ModeDir, Fault: submoduleFault})
		return nil
	}
	blob, err := c.object(hash)
	entry := filetree.Entry{Name: name, Data: blob.Data}
	if mode == filemode.Symlink {
		entry.Type = fs.ModeSymlink
	}
	if blob.TooLarge || len(blob.Data) > manifest.MaxFileSize {
		entry.Data, entry.Fault = nil, filetree.ErrFileTooLarge.Error()
		c.used[hash] = pack.Object{Type: blob.Type, TooLarge: true}
	}
	c.entries = append(c.entries, entry)
	c.size += len(entry.Data)
	return err
}

// ancestors returns up to historyDepth commits that a commit contains, the nearest first. It takes them from the
// commits that find has, and then from the last snapshot, if that is itself an ancestor.
func ancestors(commit *object.Commit, known *fetch.Snapshot, find finder) (found []string) {
	for pending := commit.ParentHashes; len(pending) > 0 && len(found) < historyDepth; pending = pending[1:] {
		if slices.Contains(found, pending[0].String()) {
			continue
		}
		found = append(found, pending[0].String())
		// A shallow fetch lacks the older commits. A missing object does not decode.
		stored, _ := find(pending[0])
		if parent, err := stored.Commit(); err == nil {
			pending = append(pending, parent.ParentHashes...)
		}
	}
	if slices.Contains(found, known.Revision) {
		for _, earlier := range known.Ancestors {
			if len(found) < historyDepth && !slices.Contains(found, earlier) {
				found = append(found, earlier)
			}
		}
	}
	return found
}
