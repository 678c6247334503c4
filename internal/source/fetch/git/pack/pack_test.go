package pack_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"channeld.io/channeld/internal/source/fetch/git/pack"
	"channeld.io/channeld/internal/source/filetree"
)

func TestAPackThatClaimsTooMuchIsRefusedBeforeItIsInflated(t *testing.T) {
	// One blob of 2^32 bytes, with no content.
	_, err := pack.Read(strings.NewReader("PACK\x00\x00\x00\x02\x00\x00\x00\x01\xb0\x80\x80\x80\x80\x01"))
	if !errors.Is(err, filetree.ErrSourceTooLarge) {
		t.Errorf("the error is %v", err)
	}
}

func TestATreeHasOnlyNamesThatStayInsideIt(t *testing.T) {
	const hash = "\x0001234567890123456789"
	for name, test := range map[string]struct {
		tree string
		mode filemode.FileMode
		err  error
	}{
		"a name with odd characters": {tree: "100644 a b\\c\né" + hash, mode: filemode.Regular},
		"a group-writable file":      {tree: "100664 a" + hash, mode: filemode.Regular},
		"a mode with a leading zero": {tree: "040000 a" + hash, mode: filemode.Dir},
		"a link":                     {tree: "120000 a" + hash, mode: filemode.Symlink},
		"an unknown mode":            {tree: "644 a" + hash, mode: filemode.Submodule},
		"the parent":                 {tree: "40000 .." + hash, err: pack.ErrDamagedTree},
		"the tree itself":            {tree: "40000 ." + hash, err: pack.ErrDamagedTree},
		"a slash":                    {tree: "100644 a/b" + hash, err: pack.ErrDamagedTree},
		"no name":                    {tree: "100644 " + hash, err: pack.ErrDamagedTree},
		"half a hash":                {tree: "100644 a" + hash[:10], err: pack.ErrDamagedTree},
		"too many entries": {
			tree: strings.Repeat("100644 a"+hash, 2*filetree.MaxEntries+1), err: filetree.ErrTooManyEntries,
		},
	} {
		entries, err := pack.Object{Type: plumbing.TreeObject, Data: []byte(test.tree)}.TreeEntries()
		if !errors.Is(err, test.err) || err == nil && entries[0].Mode != test.mode {
			t.Errorf("%s gives %v and %v", name, entries, err)
		}
	}
}

func TestACommitWithAHugeSignatureOrAnOddAuthorIsRead(t *testing.T) {
	tree, parent := plumbing.Hash{1}, plumbing.Hash{2}
	text := "tree " + tree.String() + "\nparent " + parent.String() + "\nauthor nobody\ngpgsig a\n" +
		strings.Repeat(" "+strings.Repeat("a", 64)+"\n", 100_000)
	commit, err := pack.Object{Type: plumbing.CommitObject, Data: []byte(text)}.Commit()
	if err != nil || commit.TreeHash != tree || len(commit.ParentHashes) != 1 || commit.ParentHashes[0] != parent {
		t.Errorf("got %v and %v", commit, err)
	}
}
