package channel

import (
	"path"
	"strings"

	"channeld.io/channeld/pkg/manifest"
)

// Barren reports whether a file is in the source and yields no object: it is
// empty, no manifest, broken or ignored.
func (c *Channel) Barren(file string) bool {
	return c.barren.Has(file) || c.ignoredAbove(file) != ""
}

// Silenced returns what is in the source and no longer yields the objects that
// bear some marks, or "": their file, or the directory or addon that is ignored.
func (c *Channel) Silenced(marks manifest.Marks) string {
	if c.barren.Has(marks.File) {
		return marks.File
	} else if c.File != "" {
		return c.ignoredAbove(marks.File)
	}
	// A base that is ignored as an addon still serves the addons that build on it.
	if top, _, _ := strings.Cut(marks.File, "/"); isAddon(top, marks.Addon) {
		return c.ignoredAbove(marks.File)
	}
	for name := range c.ignored {
		if !strings.Contains(name, "/") && isAddon(name, marks.Addon) {
			return name
		}
	}
	return ""
}

func isAddon(entry, label string) bool {
	return manifest.LabelValue(entry) == label || manifest.LabelValue(addonName(entry)) == label
}

// ignoredAbove returns the ignored path that is, or holds, a file, or "".
func (c *Channel) ignoredAbove(file string) string {
	for ; len(c.ignored) > 0 && file != "." && file != "/" && file != ""; file = path.Dir(file) {
		if c.ignored.Has(file) {
			return file
		}
	}
	return ""
}

// Gapless reports whether the source has addons, and no file that is Barren.
func (c *Channel) Gapless() bool { return len(c.Addons) > 0 && len(c.barren)+len(c.ignored) == 0 }
