package channel

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"channeld.io/channeld/internal/source/filetree"
)

// listing holds the entries of a directory that may yield objects.
type listing struct {
	entries []entry
	ignore  rules
}

type entry struct {
	place
	err error
}

func (l *loader) list(dir place, inherited rules) (listing, error) {
	children, err := fs.ReadDir(l.fsys, dir.real)
	if err != nil {
		return listing{}, bare(err)
	}
	l.entries += len(children)
	if l.entries > filetree.MaxEntries {
		return listing{}, l.overLimit()
	}
	// So looks a submodule that has not been fetched.
	if len(children) == 0 || len(children) == 1 && children[0].Name() == ".git" {
		l.emptyDirs.Insert(dir.shown)
	}
	result := listing{ignore: inherited}
	if slices.ContainsFunc(children, func(child fs.DirEntry) bool { return child.Name() == ignoreFile }) {
		result.ignore, err = l.readIgnore(dir, inherited)
		if err != nil {
			return listing{}, fmt.Errorf("%s: %w", ignoreFile, err)
		}
	}
	for _, child := range children {
		if strings.HasPrefix(child.Name(), ".") {
			continue
		}
		e := entry{place: place{path.Join(dir.shown, child.Name()), path.Join(dir.real, child.Name()), child.Type()}}
		if child.Type()&fs.ModeSymlink != 0 {
			e.place, e.err = l.enter(dir, child.Name())
		}
		switch {
		case e.err == nil && !e.mode.IsDir() && addonName(child.Name()) == child.Name() && !isKustomization(e.shown):
			if !result.ignore.match(e.shown, false) {
				l.noteMisnamed(e.shown, children)
			}
		case result.ignore.match(e.shown, e.mode.IsDir() || e.err != nil):
			l.ignored.Insert(e.shown)
		default:
			if e.err != nil {
				e.mode = 0
			}
			result.entries = append(result.entries, e)
		}
	}
	return result, nil
}

var (
	endings = []string{".yaml", ".yml", ".json"}
	// nearEnding is a slip of the fingers, or what Notepad adds.
	nearEnding = regexp.MustCompile(`(?i)\.(ya?m|yal|ymal|yalm|yam?ll|ymll|yaaml|jsn|josn|(ya?ml|json)(\.txt|[. ]))$`)
)

// noteMisnamed treats a file that was nearly named as a manifest as one that is
// skipped, and not as one that is gone.
func (l *loader) noteMisnamed(file string, siblings []fs.DirEntry) {
	stem := nearEnding.ReplaceAllString(file, "")
	if stem == file {
		return
	}
	l.notices.Insert(file + ": skipped: manifests end in .yaml, .yml or .json")
	for _, ending := range endings {
		if !slices.ContainsFunc(siblings, func(sibling fs.DirEntry) bool { return sibling.Name() == path.Base(stem+ending) }) {
			l.emptyFiles.Insert(stem + ending)
		}
	}
}

// addonName returns a file's name without the ending of a manifest.
func addonName(file string) string {
	if ending := path.Ext(file); slices.Contains(endings, strings.ToLower(ending)) && ending != file {
		return strings.TrimSuffix(file, ending)
	}
	return file
}
