package git

import (
	"bytes"
	"io/fs"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"

	"channeld.io/channeld/internal/source/fetch/git/pack"
)

func FuzzPack(f *testing.F) {
	const emptyBlobPack = "PACK\x00\x00\x00\x02\x00\x00\x00\x01\x30\x78\x9c\x03\x00\x00\x00\x00\x01"
	f.Add([]byte(emptyBlobPack), []byte("100644 a\x0001234567890123456789"))
	f.Fuzz(func(t *testing.T, packed, tree []byte) {
		_, _ = pack.Read(bytes.NewReader(packed))
		commit, top := plumbing.Hash{1}, plumbing.Hash{2}
		snapshot, err := checkOut(commit, nil, func(hash plumbing.Hash) (pack.Object, error) {
			switch hash {
			case commit:
				return pack.Object{Type: plumbing.CommitObject, Data: []byte("tree " + top.String())}, nil
			case top:
				return pack.Object{Type: plumbing.TreeObject, Data: tree}, nil
			}
			return pack.Object{Type: plumbing.BlobObject}, nil
		})
		if err != nil {
			return
		}
		for _, entry := range snapshot.Tree.Entries() {
			if !fs.ValidPath(entry.Name) {
				t.Errorf("the tree has %q", entry.Name)
			}
		}
	})
}
