package format

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/kustomize"
)

// listing holds the entries of a directory that may yield objects.
type listing struct {
	dir     files.Place
	entries []entry
	// ignore holds the rules for everything under the directory.
	ignore ignoreRules
}

type entry struct {
	place files.Place
	// err is set for a link that cannot be followed.
	err error
}

func (e entry) isFile() bool { return e.err == nil && !e.place.Mode.IsDir() }

func (w *walker) list(dir files.Place, inherited ignoreRules) (listing, error) {
	children, err := w.load.Files.ReadDir(dir)
	if err == nil {
		err = w.load.Usage.AddEntries(len(children))
	}
	if err != nil {
		return listing{}, err
	}
	// A git submodule that has not been fetched looks like this.
	if len(children) == 0 || len(children) == 1 && children[0].Name() == ".git" {
		w.unread.EmptyDirs.Insert(dir.Shown)
	}
	result := listing{dir: dir, ignore: inherited}
	if hasEntry(children, IgnoreFile) {
		result.ignore, err = inherited.withFileIn(w.load.Files, dir)
		if err != nil {
			return listing{}, files.About(IgnoreFile, err)
		}
	}
	for _, child := range children {
		if strings.HasPrefix(child.Name(), ".") {
			continue
		}
		e := w.entryFor(dir, child)
		name, isFile := e.place.Shown, e.isFile()
		isIgnored := result.ignore.match(name, !isFile)
		switch {
		case isFile && !files.IsManifestName(child.Name()) && !kustomize.IsKustomization(name):
			if !isIgnored {
				w.noteIfMisnamed(name, children)
			}
		case isIgnored:
			w.unread.Ignored.Insert(name)
		default:
			result.entries = append(result.entries, e)
		}
	}
	return result, nil
}

func (w *walker) entryFor(dir files.Place, child fs.DirEntry) entry {
	name := child.Name()
	if child.Type()&fs.ModeSymlink == 0 {
		at := files.Place{Shown: path.Join(dir.Shown, name), Real: path.Join(dir.Real, name), Mode: child.Type()}
		return entry{place: at}
	}
	at, err := w.load.Files.Enter(dir, name)
	if err != nil {
		at.Mode = 0 // A broken link is named like a file, so dns.yaml is still the addon dns.
	}
	return entry{at, err}
}

func hasEntry(entries []fs.DirEntry, name string) bool {
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
}

// mistypedExtension matches common typing mistakes, and the .txt that Notepad adds.
var mistypedExtension = regexp.MustCompile(
	`(?i)\.(ya?m|yal|ymal|yalm|yam?ll|ymll|yaaml|jsn|josn|(ya?ml|json)(\.txt|[. ]))$`)

// noteIfMisnamed handles a file whose name is nearly the name of a manifest. The manifest then
// counts as skipped and not as removed, so a slip in renaming a file deletes no objects.
func (w *walker) noteIfMisnamed(file string, siblings []fs.DirEntry) {
	stem := mistypedExtension.ReplaceAllString(file, "")
	if stem == file {
		return
	}
	w.unread.Notices = append(w.unread.Notices, file+": skipped: manifests end in .yaml, .yml or .json")
	for _, extension := range files.ManifestExtensions() {
		if !hasEntry(siblings, path.Base(stem+extension)) {
			w.unread.Misnamed.Insert(stem + extension)
		}
	}
}
