// Package files reads the files of a source for one load. It follows symbolic links without
// leaving the source, shows remote trees as directories, and keeps the load within its limits.
package files

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Place is a file or a directory of the source.
type Place struct {
	// Shown is the path for messages. It starts at the top of the source and may go through links.
	Shown string
	// Real is the path in the file system. It contains no links.
	Real string
	Mode fs.FileMode
}

// Root returns the top of the file system, which may be above the top of the source.
func Root() Place { return Place{Shown: ".", Real: ".", Mode: fs.ModeDir} }

// Dir returns the directory that holds the place.
func (p Place) Dir() Place { return Place{Shown: path.Dir(p.Shown), Real: path.Dir(p.Real)} }

// PathTo returns the relative path from this directory to a real path. git-sync puts each
// commit in a new directory, so only a relative path stays the same from commit to commit.
func (p Place) PathTo(realPath string) string {
	// Rel cannot fail for two absolute paths.
	relative, _ := filepath.Rel(filepath.Join("/", p.Real), filepath.Join("/", realPath))
	return relative
}

// ManifestExtensions returns the extensions of the files that are read as manifests.
func ManifestExtensions() []string { return []string{".yaml", ".yml", ".json"} }

// IsManifestName reports whether a name has one of the ManifestExtensions, in any letter case.
func IsManifestName(name string) bool {
	extension := path.Ext(name)
	return extension != name && slices.Contains(ManifestExtensions(), strings.ToLower(extension))
}

// Stem returns the name of a manifest without its extension. Any other name is returned unchanged.
func Stem(name string) string {
	if IsManifestName(name) {
		return strings.TrimSuffix(name, path.Ext(name))
	}
	return name
}

// About puts the name of a file in front of an error. It returns nil if err is nil.
func About(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", name, err)
}
