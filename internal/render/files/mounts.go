package files

import (
	"io/fs"
	"strings"
)

// MountPrefix begins the names of the directories at which remote trees appear, at the top of
// the file system. Kustomize can then read a remote base like any other directory.
const MountPrefix = ".channeld-remote-"

type mount struct {
	tree fs.FS
	// shown replaces the mount's directory in messages.
	shown string
}

// Mount makes a remote tree appear at a directory, whose real path must begin with MountPrefix.
func (r *Reader) Mount(dir Place, tree fs.FS) { r.mounts.Store(dir.Real, mount{tree, dir.Shown}) }

// TreeOf returns the top directory of the remote tree that holds a real path. It returns "."
// for a path in the source itself.
func TreeOf(realPath string) string {
	if top, _, _ := strings.Cut(realPath, "/"); strings.HasPrefix(top, MountPrefix) {
		return top
	}
	return "."
}

// IsRemote reports whether a real path is in a remote tree.
func IsRemote(realPath string) bool { return TreeOf(realPath) != "." }

// ShownRemote returns the name that messages use for a real path in a remote tree.
func (r *Reader) ShownRemote(realPath string) (shown string, isRemote bool) {
	dir := TreeOf(realPath)
	found, isMounted := r.mounts.Load(dir)
	if !isMounted {
		return "", false
	}
	return found.(mount).shown + strings.TrimPrefix(realPath, dir), true
}

// resolve returns the file system that holds a real path, and the path within that file system.
func (r *Reader) resolve(realPath string) (fs.FS, string) {
	dir := TreeOf(realPath)
	found, isMounted := r.mounts.Load(dir)
	switch {
	case !isMounted:
		return r.source, realPath
	case realPath == dir:
		return found.(mount).tree, "."
	}
	return found.(mount).tree, strings.TrimPrefix(realPath, dir+"/")
}
