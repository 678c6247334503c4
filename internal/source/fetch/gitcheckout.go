package fetch

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/manifest"
)

const submoduleFault = "this is a git submodule, which is not fetched: name its repository by URL, or run git-sync"

var errNoCommit = errors.New("the ref names no commit")

// checkout is one commit's files on their way into a Snapshot.
type checkout struct {
	find    func(plumbing.Hash) (gitObject, error)
	known   gitObjects
	objects gitObjects
	entries []filetree.Entry
	size    int
}

// checkOut returns the files of the commit that a ref points to. known may be nil.
func checkOut(advertised plumbing.Hash, known *Snapshot, find func(plumbing.Hash) (gitObject, error)) (*Snapshot, error) {
	if known == nil {
		known = &Snapshot{}
	}
	c := checkout{find: find, known: known.objects, objects: gitObjects{}}
	hash := advertised
	commit, err := c.object(hash)
	for err == nil && commit.kind == plumbing.TagObject && len(header(commit, "object")) == 1 {
		hash = header(commit, "object")[0]
		commit, err = c.object(hash)
	}
	if err != nil {
		return nil, err
	}
	top := header(commit, "tree")
	if commit.kind != plumbing.CommitObject || len(top) != 1 {
		return nil, errNoCommit
	}
	if err := c.directory(".", top[0]); err != nil {
		return nil, err
	}
	snapshot, err := treeSnapshot(c.entries, hash.String())
	snapshot.advertised, snapshot.objects, snapshot.Ancestors = advertised.String(), c.objects, ancestors(commit, known, find)
	return snapshot, err
}

func (c *checkout) object(hash plumbing.Hash) (object gitObject, err error) {
	object, found := c.known[hash]
	if !found {
		object, err = c.find(hash)
	}
	c.objects[hash] = object
	return object, err
}

// header returns the hashes that a commit or a tag has under a key.
func header(object gitObject, key string) (hashes []plumbing.Hash) {
	head, _, _ := bytes.Cut(object.data, []byte("\n\n"))
	for line := range strings.Lines(string(head)) {
		if value, found := strings.CutPrefix(line, key+" "); found {
			hashes = append(hashes, plumbing.NewHash(strings.TrimSpace(value)))
		}
	}
	return hashes
}

// directory adds the entries of a tree, each of which is "MODE NAME", a zero byte and a hash.
func (c *checkout) directory(dir string, hash plumbing.Hash) error {
	tree, err := c.object(hash)
	for rest := tree.data; err == nil && len(rest) > 0; {
		head, tail, _ := bytes.Cut(rest, []byte{0})
		octal, name, _ := strings.Cut(string(head), " ")
		mode, invalid := filemode.New(octal)
		if invalid != nil || len(tail) < len(hash) || !fs.ValidPath(name) || name == "." || strings.Contains(name, "/") || len(dir) > maxPath {
			return errors.New("the repository has a damaged tree")
		}
		err = c.entry(path.Join(dir, name), mode, plumbing.Hash(tail))
		rest = tail[len(hash):]
	}
	return err
}

// maxPath is Linux's limit, and bounds the depth of a tree.
const maxPath = 4096

func (c *checkout) entry(name string, mode filemode.FileMode, hash plumbing.Hash) error {
	switch {
	case len(c.entries) > filetree.MaxEntries:
		return filetree.ErrTooManyEntries
	case c.size > filetree.MaxSourceSize:
		return filetree.ErrSourceTooLarge
	case mode == filemode.Dir:
		c.entries = append(c.entries, filetree.Entry{Name: name, Type: fs.ModeDir})
		return c.directory(name, hash)
	case mode == filemode.Submodule:
		c.entries = append(c.entries, filetree.Entry{Name: name, Type: fs.ModeDir, Fault: submoduleFault})
		return nil
	}
	blob, err := c.object(hash)
	entry := filetree.Entry{Name: name, Data: blob.data}
	if mode == filemode.Symlink {
		entry.Type = fs.ModeSymlink
	}
	if blob.tooLarge || len(blob.data) > manifest.MaxFileSize {
		entry.Data, entry.Fault = nil, filetree.ErrFileTooLarge.Error()
		c.objects[hash] = gitObject{kind: blob.kind, tooLarge: true}
	}
	c.entries, c.size = append(c.entries, entry), c.size+len(entry.Data)
	return err
}

// ancestors returns the commits before one, as far as they are at hand or were known.
func ancestors(commit gitObject, known *Snapshot, find func(plumbing.Hash) (gitObject, error)) (found []string) {
	for pending := header(commit, "parent"); len(pending) > 0 && len(found) < historyDepth; pending = pending[1:] {
		if slices.Contains(found, pending[0].String()) {
			continue
		}
		found = append(found, pending[0].String())
		if parent, err := find(pending[0]); err == nil {
			pending = append(pending, header(parent, "parent")...)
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
