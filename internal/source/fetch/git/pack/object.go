package pack

import (
	"bytes"
	"errors"
	"io/fs"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"channeld.io/channeld/internal/source/filetree"
)

// Object is a commit, a tag, a tree or a blob.
type Object struct {
	Type plumbing.ObjectType
	Data []byte
	// TooLarge is set if Data has not been read, because the object is over the limit on a file.
	TooLarge bool
}

var (
	// ErrNoCommit means that an object is not a commit, or not a tag that leads to a commit.
	ErrNoCommit = errors.New("the ref names no commit")
	// ErrDamagedTree means that a tree does not decode, or has a name that no file may have.
	ErrDamagedTree = errors.New("the repository has a damaged tree")
)

// Commit decodes a commit. Only its tree and its parents are sure to be complete.
func (o Object) Commit() (*object.Commit, error) {
	var commit object.Commit
	if commit.Decode(o.firstLines().encoded()) != nil {
		return nil, ErrNoCommit
	}
	return &commit, nil
}

// TagTarget returns the hash of the object that an annotated tag points to.
func (o Object) TagTarget() (plumbing.Hash, error) {
	var tag object.Tag
	if tag.Decode(o.firstLines().encoded()) != nil {
		return plumbing.ZeroHash, ErrNoCommit
	}
	return tag.Target, nil
}

// TreeEntries decodes a tree. Like git, it takes an entry with an unknown mode for a submodule.
func (o Object) TreeEntries() ([]object.TreeEntry, error) {
	// go-git decodes all entries at once, so estimate their number first. A zero byte ends each name,
	// and about one hash in thirteen contains another zero byte.
	if o.TooLarge || bytes.Count(o.Data, []byte{0}) > 2*filetree.MaxEntries {
		return nil, filetree.ErrTooManyEntries
	}
	var tree object.Tree
	if tree.Decode(o.encoded()) != nil {
		return nil, ErrDamagedTree
	}
	// go-git accepts any name, even one that leads out of the tree.
	for _, entry := range tree.Entries {
		if !fs.ValidPath(entry.Name) || entry.Name == "." || strings.Contains(entry.Name, "/") {
			return nil, ErrDamagedTree
		}
	}
	return tree.Entries, nil
}

// maxHeaderSize is how many bytes of a commit or a tag are decoded. The hashes come first, and go-git takes
// quadratic time for the lines of a signature.
const maxHeaderSize = 64 << 10

// firstLines returns the object with only as many whole lines as fit in maxHeaderSize.
func (o Object) firstLines() Object {
	if len(o.Data) > maxHeaderSize {
		o.Data = o.Data[:bytes.LastIndexByte(o.Data[:maxHeaderSize], '\n')+1]
	}
	return o
}

func (o Object) encoded() plumbing.EncodedObject {
	encoded := &plumbing.MemoryObject{}
	encoded.SetType(o.Type)
	_, _ = encoded.Write(o.Data) // a write to memory cannot fail
	return encoded
}
