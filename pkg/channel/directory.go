package channel

import (
	"context"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/channel/spec"
)

// job loads one document. Walking a tree yields jobs, which then run in parallel.
type job func() *document

func refusal(name string, err error) []job {
	return []job{func() *document { return failed(name, err) }}
}

// directory loads a source that is a directory.
func (l *loader) directory(ctx context.Context, name string, top place) (*Channel, error) {
	listing, err := l.list(top, nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if file, err := l.findChannelFile(listing.entries); err != nil {
		return nil, err
	} else if file != nil {
		return l.channelFile(ctx, file, origin{dir: top, ignore: listing.ignore})
	}
	var addons []*Addon
	jobs := map[*Addon][]job{}
	add := func(name string, work []job) {
		addon := &Addon{Name: name, Settings: spec.Settings{Prune: &PruneSpec{Auto: true}}}
		addons = append(addons, addon)
		jobs[addon] = work
	}
	form := spec.FormFiles
	l.sourceName = name
	if whole := l.asWhole(ctx, top, listing, true); whole != nil {
		form = spec.FormBuilt
		add(name, whole)
		listing.entries = nil
	}
	first := map[string]entry{}
	for _, e := range listing.entries {
		name := e.shown
		if !e.mode.IsDir() {
			name = addonName(name)
		}
		if other, taken := first[name]; taken {
			twin := addons[slices.IndexFunc(addons, func(a *Addon) bool { return a.Name == name })]
			twin.Err = fmt.Errorf("%s and %s are both addon %q: rename one", other.shown, e.shown, name)
			continue
		}
		first[name] = e
		add(name, l.walk(ctx, e, listing.ignore, []string{top.real}))
		if len(addons) > MaxAddons {
			return nil, ErrTooManyAddons
		}
	}
	documents := l.run(ctx, addons, jobs)
	if form == spec.FormBuilt {
		addons = l.withParts(ctx, addons[0], documents[addons[0]][0])
	}
	if len(addons) > MaxAddons {
		return nil, ErrTooManyAddons
	}
	return l.finish(&Channel{Addons: addons, Form: form})
}

// withParts returns the addons of a source that is one kustomization.
func (l *loader) withParts(ctx context.Context, whole *Addon, overlay *document) (addons []*Addon) {
	for _, part := range overlay.parts {
		addon := whole
		if part.addon != whole.Name {
			addon = &Addon{Name: part.addon, Settings: spec.Settings{Prune: &PruneSpec{Auto: true}}}
			addons = append(addons, addon)
		}
		l.collect(ctx, addon, []*document{part})
		addon.Loading = addon.Loading || overlay.loading
	}
	if len(addons) == 0 || len(whole.Objects) > 0 || whole.Err != nil {
		addons = append(addons, whole)
	}
	return addons
}

// waitersAtOnce is how many jobs run side by side. Most of what they do is to wait, for
// a server, another process or one of loader.cores.
const waitersAtOnce = 64

// run carries out the jobs of all addons.
func (l *loader) run(ctx context.Context, addons []*Addon, jobs map[*Addon][]job) map[*Addon][]*document {
	var all []job
	for _, addon := range addons {
		all = append(all, jobs[addon]...)
	}
	documents := parallel.Map(all, waitersAtOnce, func(j job) *document { return l.finishDocument(ctx, j()) })
	byAddon := map[*Addon][]*document{}
	for _, addon := range addons {
		byAddon[addon], documents = documents[:len(jobs[addon])], documents[len(jobs[addon]):]
		l.collect(ctx, addon, byAddon[addon])
	}
	return byAddon
}

// finishDocument does what a parsed or built document still needs.
func (l *loader) finishDocument(ctx context.Context, d *document) *document {
	finished := l.complete(ctx, l.decrypted(ctx, d))
	if finished.unpinned == d.unpinned {
		return finished
	}
	unpinned := *finished
	unpinned.unpinned = d.unpinned
	return &unpinned
}

// onCore runs work that keeps a processor busy.
func (l *loader) onCore(work func() *document) *document {
	defer l.takeCore()()
	return work()
}

// takeCore returns the function that gives it back, which may be called more than once.
func (l *loader) takeCore() (release func()) {
	l.cores <- struct{}{}
	return sync.OnceFunc(func() { <-l.cores })
}

func (l *loader) findChannelFile(entries []entry) (*document, error) {
	files := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.err != nil || e.mode.IsDir() })
	documents := parallel.Map(files, runtime.GOMAXPROCS(0), func(e entry) *document { return l.file(e.place) })
	documents = slices.DeleteFunc(documents, func(d *document) bool { return !d.isChannel })
	switch len(documents) {
	case 0:
		return nil, nil
	case 1:
		return documents[0], nil
	}
	return nil, fmt.Errorf("%s and %s are both channel files: point channeld at one", documents[0].name, documents[1].name)
}

// walk returns the jobs for a file, or for everything under a directory. above
// holds the real paths of the directories that led to it.
func (l *loader) walk(ctx context.Context, e entry, ignore rules, above []string) []job {
	switch {
	case e.err != nil:
		return refusal(e.shown, e.err)
	case !e.mode.IsDir():
		return []job{func() *document { return l.onCore(func() *document { return l.file(e.place) }) }}
	case slices.ContainsFunc(above, func(dir string) bool { return e.real == "." || strings.HasPrefix(dir+"/", e.real+"/") }):
		return refusal(e.shown, errLinkCycle)
	}
	listing, err := l.list(e.place, ignore)
	if err != nil {
		return refusal(e.shown, err)
	}
	if whole := l.asWhole(ctx, e.place, listing, false); whole != nil {
		return whole
	}
	var jobs []job
	for _, child := range listing.entries {
		jobs = append(jobs, l.walk(ctx, child, listing.ignore, append(slices.Clip(above), e.real))...)
	}
	return jobs
}

// asWhole returns the job for a directory that is not read file by file.
func (l *loader) asWhole(ctx context.Context, dir place, listing listing, isSource bool) []job {
	for _, e := range listing.entries {
		if isKustomization(e.shown) {
			return []job{func() *document { return l.kustomize(ctx, dir, e.shown, isSource) }}
		}
	}
	for _, e := range listing.entries {
		if path.Base(e.shown) == chartFile {
			name := path.Base(dir.shown)
			if isSource {
				name = l.sourceName
			}
			return []job{func() *document { return l.chartFolder(ctx, dir, name) }}
		}
	}
	return nil
}
