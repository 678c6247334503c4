package channel

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/pkg/manifest"
)

// EmptyFiles returns the sorted names of the files in the source that give no object. Such a
// file is empty, is not a manifest, or is broken.
func (c *Channel) EmptyFiles() []string { return sets.List(c.emptyFiles) }

// YieldsNothing reports whether a file is one of EmptyFiles, or is ignored.
func (c *Channel) YieldsNothing(file string) bool {
	return c.emptyFiles.Has(file) || enclosing(c.ignored, file) != ""
}

// EmptyOrigin takes the marks of a live object, and returns the file or directory that the object
// came from, if that is still in the source but gives no objects. Otherwise it returns "".
func (c *Channel) EmptyOrigin(marks manifest.Marks) string {
	if c.emptyFiles.Has(marks.File) {
		return marks.File
	}
	if dir := enclosing(c.emptyDirs, marks.File); dir != "" {
		return dir
	}
	// A base may be ignored so that it is not an addon itself. Other addons still read the base,
	// so for their objects it does not count as ignored.
	top, _, _ := strings.Cut(marks.File, "/")
	if c.File != "" || isAddon(top, marks.Addon) {
		return enclosing(c.ignored, marks.File)
	}
	for name := range c.ignored {
		if !strings.Contains(name, "/") && isAddon(name, marks.Addon) {
			return name
		}
	}
	return ""
}

// AllFilesYield reports whether the source has addons, and YieldsNothing is false for every file.
func (c *Channel) AllFilesYield() bool {
	return len(c.Addons) > 0 && len(c.emptyFiles)+len(c.ignored) == 0
}

// unignoreUsedFiles corrects the list of ignored paths. A file that a kustomization or an entry
// names is read even if an ignore file names it too. Only an ignored addon stays in the list.
func (c *Channel) unignoreUsedFiles() {
	for _, addon := range c.Addons {
		for _, object := range addon.Objects {
			if ignored := enclosing(c.ignored, object.Position.File); strings.Contains(ignored, "/") || c.File != "" {
				c.ignored.Delete(ignored)
			}
		}
	}
}

// isAddon reports whether a file or folder at the top of the source is the addon with a label.
func isAddon(entry, label string) bool {
	return manifest.LabelValue(entry) == label || manifest.LabelValue(files.Stem(entry)) == label
}

// enclosing returns the member of paths that is the file or one of its parent directories, or "".
func enclosing(paths sets.Set[string], file string) string {
	for len(paths) > 0 && file != "." && file != "/" && file != "" {
		if paths.Has(file) {
			return file
		}
		file = path.Dir(file)
	}
	return ""
}
