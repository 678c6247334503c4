package format

import (
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/charts"
	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/kustomize"
	"channeld.io/channeld/internal/render/plain"
)

// Unread lists what a walk through the source has passed over. The prune needs to know this,
// because a file that is still there but is not read has not been removed on purpose.
type Unread struct {
	// Ignored holds the files and directories that an ignore file names.
	Ignored sets.Set[string]
	// EmptyDirs holds the directories that have no entries.
	EmptyDirs sets.Set[string]
	// Misnamed holds the names that files with a mistyped extension may have been meant to have.
	Misnamed sets.Set[string]
	Notices  []string
}

// walker chooses a renderer for everything under a directory. It is for one goroutine at a time.
type walker struct {
	load   *render.Load
	parser *plain.Parser
	unread Unread
}

func newWalker(load *render.Load, parser *plain.Parser) *walker {
	unread := Unread{Ignored: sets.New[string](), EmptyDirs: sets.New[string](), Misnamed: sets.New[string]()}
	return &walker{load: load, parser: parser, unread: unread}
}

// walk returns the renderers for a file, or for everything under a directory. above holds the
// real paths of the directories that the walk has come through.
func (w *walker) walk(e entry, ignore ignoreRules, above []string) []render.Renderer {
	at := e.place
	leadsBackUp := func(dir string) bool { return at.Real == "." || strings.HasPrefix(dir+"/", at.Real+"/") }
	switch {
	case e.err != nil:
		return failing(at.Shown, e.err)
	case !at.Mode.IsDir():
		return []render.Renderer{plain.File{Parser: w.parser, Place: at}}
	case slices.ContainsFunc(above, leadsBackUp):
		return failing(at.Shown, files.ErrLinkCycle)
	}
	listing, err := w.list(at, ignore)
	if err != nil {
		return failing(at.Shown, err)
	}
	if whole := listing.asWhole(path.Base(at.Shown)); whole != nil {
		return []render.Renderer{whole}
	}
	var renderers []render.Renderer
	for _, child := range listing.entries {
		renderers = append(renderers, w.walk(child, listing.ignore, append(slices.Clip(above), at.Real))...)
	}
	return renderers
}

// asWhole returns the renderer for a directory that is a kustomization or a chart. It returns nil
// for a directory that is read file by file.
func (l listing) asWhole(releaseName string) render.Renderer {
	for _, e := range l.entries {
		if kustomize.IsKustomization(e.place.Shown) {
			return kustomize.Kustomization{Dir: l.dir, File: e.place.Shown}
		}
	}
	for _, e := range l.entries {
		if path.Base(e.place.Shown) == charts.MetadataFile {
			return charts.Folder{Dir: l.dir, ReleaseName: releaseName}
		}
	}
	return nil
}

// failing returns a renderer that only reports an error.
func failing(name string, err error) []render.Renderer {
	return []render.Renderer{render.Failed(name, err)}
}
