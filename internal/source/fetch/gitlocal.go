package fetch

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"channeld.io/channeld/pkg/manifest"
)

// readRepository reads a commit of a repository on this machine, and never its work tree.
func readRepository(request Request) (*Snapshot, error) {
	dir := request.URL.Path
	if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
		dir = filepath.Join(dir, ".git")
	}
	if _, err := os.Stat(filepath.Join(dir, "objects")); err != nil {
		return nil, errors.New("this is no git repository, or is a linked work tree: name the repository's own top, and a folder in it after //")
	}
	storage := filesystem.NewStorageWithOptions(osfs.New(dir), cache.NewObjectLRUDefault(), filesystem.Options{KeepDescriptors: true})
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
	if request.Known != nil && request.Known.advertised == wanted.String() {
		return request.Known, nil
	}
	return checkOut(wanted, request.Known, func(hash plumbing.Hash) (gitObject, error) {
		stored, err := storage.EncodedObject(plumbing.AnyObject, hash)
		if errors.Is(err, plumbing.ErrObjectNotFound) {
			return gitObject{}, errors.New("the repository lacks this commit, or a part of it")
		} else if err != nil {
			return gitObject{}, err
		}
		if stored.Size() > manifest.MaxFileSize {
			return gitObject{kind: stored.Type(), tooLarge: true}, nil
		}
		content, err := stored.Reader()
		if err != nil {
			return gitObject{}, err
		}
		defer content.Close()
		data, err := io.ReadAll(content)
		return gitObject{kind: stored.Type(), data: data}, err
	})
}
