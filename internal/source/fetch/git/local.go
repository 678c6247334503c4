package git

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"channeld.io/channeld/internal/source/fetch"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"channeld.io/channeld/internal/source/fetch/git/pack"
	"channeld.io/channeld/pkg/manifest"
)

// readRepository reads a commit of a repository on this machine, and never its work tree.
func readRepository(request fetch.Request) (*fetch.Snapshot, error) {
	dir := request.URL.Path
	if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
		dir = filepath.Join(dir, ".git")
	}
	if _, err := os.Stat(filepath.Join(dir, "objects")); err != nil {
		return nil, errors.New("this is no git repository, or is a linked work tree: " +
			"name the repository's own top, and a folder in it after //")
	}
	options := filesystem.Options{KeepDescriptors: true}
	storage := filesystem.NewStorageWithOptions(osfs.New(dir), cache.NewObjectLRUDefault(), options)
	defer storage.Close()

	wanted, err := resolveRef(request, func(name string) (plumbing.Hash, bool) {
		ref, err := storer.ResolveReference(storage, plumbing.ReferenceName(name))
		if err != nil {
			return plumbing.ZeroHash, false
		}
		return ref.Hash(), true
	})
	if err != nil {
		return nil, err
	}
	if request.Known != nil && request.Known.GitRef == wanted.String() {
		return request.Known, nil
	}
	return checkOut(wanted, request.Known, func(hash plumbing.Hash) (pack.Object, error) {
		stored, err := storage.EncodedObject(plumbing.AnyObject, hash)
		if errors.Is(err, plumbing.ErrObjectNotFound) {
			return pack.Object{}, errors.New("the repository lacks this commit, or a part of it")
		} else if err != nil {
			return pack.Object{}, err
		}
		if stored.Size() > manifest.MaxFileSize {
			return pack.Object{Type: stored.Type(), TooLarge: true}, nil
		}
		content, err := stored.Reader()
		if err != nil {
			return pack.Object{}, err
		}
		defer content.Close()
		data, err := io.ReadAll(content)
		return pack.Object{Type: stored.Type(), Data: data}, err
	})
}
