package channel

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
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
	if l.entries += len(children); l.entries > MaxEntries {
		return listing{}, l.overLimit()
	}
	result := listing{ignore: inherited}
	if slices.ContainsFunc(children, func(child fs.DirEntry) bool { return child.Name() == ignoreFile }) {
		if result.ignore, err = l.readIgnore(dir, inherited); err != nil {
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

// addonName returns a file's name without the ending of a manifest.
func addonName(file string) string {
	if ending := path.Ext(file); slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(ending)) && ending != file {
		return strings.TrimSuffix(file, ending)
	}
	return file
}
