package channel

import (
	"io/fs"
	"strings"
	"sync"
)

// mountPrefix begins the names of the directories, at the top of the file system, where
// remote trees appear. Kustomize can then read a remote base like any other.
const mountPrefix = ".channeld-remote-"

// mounts is the source's file system with the remote trees that a load has fetched.
type mounts struct {
	source fs.FS
	trees  sync.Map // of mounted, by directory
}

type mounted struct {
	tree fs.FS
	// shown stands for the directory in the names of its files.
	shown string
}

// mountOf returns the directory of the remote tree that holds a real path, or else ".".
func mountOf(realPath string) string {
	if top, _, _ := strings.Cut(realPath, "/"); strings.HasPrefix(top, mountPrefix) {
		return top
	}
	return "."
}

func (m *mounts) resolve(realPath string) (fs.FS, string) {
	dir := mountOf(realPath)
	if found, isMounted := m.trees.Load(dir); isMounted {
		return found.(mounted).tree, within(dir, realPath)
	}
	return m.source, realPath
}

// shown returns the name by which people know a real path of a remote tree.
func (m *mounts) shown(realPath string) (string, bool) {
	dir := mountOf(realPath)
	found, isMounted := m.trees.Load(dir)
	if !isMounted {
		return "", false
	}
	return found.(mounted).shown + strings.TrimPrefix(realPath, dir), true
}

func within(dir, realPath string) string {
	if realPath == dir {
		return "."
	}
	return strings.TrimPrefix(realPath, dir+"/")
}

func (m *mounts) Open(name string) (fs.File, error) {
	fsys, name := m.resolve(name)
	return fsys.Open(name)
}

func (m *mounts) Lstat(name string) (fs.FileInfo, error)     { return fs.Lstat(m.resolve(name)) }
func (m *mounts) ReadLink(name string) (string, error)       { return fs.ReadLink(m.resolve(name)) }
func (m *mounts) ReadDir(name string) ([]fs.DirEntry, error) { return fs.ReadDir(m.resolve(name)) }
