package channel

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// collect gives an addon the objects and errors of its documents.
func (l *loader) collect(ctx context.Context, addon *Addon, documents []*document) {
	for _, d := range documents {
		l.noteRemotes(ctx, addon, d.remotes)
	}
	slices.Sort(addon.Unreachable)
	addon.Unreachable = slices.Compact(addon.Unreachable)

	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range documents {
		addon.takeAnnotations(manifest.Position{File: d.name}, d.settings)
		for _, object := range d.objects {
			addon.takeAnnotations(object.Position, object.Annotations)
		}
	}
	errs := []error{addon.Err}
	var kustomizations []string
	for _, d := range documents {
		addon.Objects = append(addon.Objects, d.objects...)
		addon.Releases = append(addon.Releases, d.releases...)
		d.settings.applyTo(addon)
		l.noteCandidates(d.objects)
		addon.Loading = addon.Loading || d.loading
		l.unpinned = l.unpinned || d.unpinned
		l.notices.Insert(d.notices...)
		l.emptyFiles.Insert(d.emptyFiles...)
		if len(d.objects)+len(d.parts) == 0 {
			l.emptyFiles.Insert(d.name)
		}
		if d.built {
			kustomizations = append(kustomizations, d.name)
		}
		switch {
		case d.isChannel:
			errs = append(errs, fmt.Errorf("%s: a channel file works only at the top of the source: point channeld at it, or name it in %s", d.name, ignoreFile))
		case errors.Is(d.err, manifest.ErrNotManifest):
			l.notices.Insert(fmt.Sprintf("%s: skipped: %v", d.name, manifest.ErrNotManifest))
		default:
			errs = append(errs, d.err)
		}
	}
	if slices.ContainsFunc(documents, func(d *document) bool { return d.completion != nil }) {
		l.written[addon] = writtenDigest(documents)
	}
	addon.Err = errors.Join(errs...)
	addon.Form = spec.FormFiles
	if len(kustomizations) > 0 {
		addon.Form = spec.FormBuilt + spec.Form(" "+manifest.Hash(kustomizations...)[:8])
	}
}

func writtenDigest(documents []*document) string {
	var parts []string
	for _, d := range documents {
		if d.completion != nil {
			parts = append(parts, d.name, d.completion.written)
		} else {
			parts = append(parts, d.name, contentOf(d.objects))
		}
	}
	return manifest.Hash(parts...)
}

func contentOf(objects []*manifest.Object) string {
	parts := make([]string, len(objects))
	for i, object := range objects {
		parts[i] = object.Namespace + object.Digest
	}
	slices.Sort(parts)
	return manifest.Hash(parts...)
}

func (l *loader) finish(c *Channel) (*Channel, error) {
	if err := l.overLimit(); err != nil {
		return nil, err
	}
	slices.SortFunc(c.Addons, func(a, b *Addon) int { return strings.Compare(a.Name, b.Name) })
	checkDependencies(c.Addons)
	checkReleases(c.Addons)
	switch {
	case l.SkipSecrets && l.Cluster == nil:
		l.notices.Insert(spec.SkippedSecret + " has left out the values in encrypted files, and those of variables from Secrets")
	case l.SkipSecrets:
		l.notices.Insert(skipSecrets(c.Addons))
	}
	c.emptyFiles, c.emptyDirs, c.ignored = l.emptyFiles, l.emptyDirs, l.ignored
	c.Unpinned, c.Unsettled = l.unpinned, l.unsettled.Load()
	parts := append(sets.List(l.emptyFiles.Union(l.ignored)), c.Name, c.File)
	written := slices.Clone(parts)
	for _, addon := range c.Addons {
		if addon.Err != nil || addon.Skipped != "" {
			addon.Objects, addon.Unreachable = nil, nil
		}
		addon.Label, addon.Content = manifest.LabelValue(addon.Name), contentOf(addon.Objects)
		settings, err := json.Marshal([]any{addon.Prune, addon.DependsOn, addon.Wait, addon.Selector, addon.KOps})
		if err != nil {
			return nil, err
		}
		settings = append(settings, addon.Rollback.String()...)
		own := append(l.noteObjects(c, addon), addon.Name, addon.Content, addon.Skipped, fmt.Sprint(addon.Err), string(settings))
		parts = append(append(parts, own...), addon.Unreachable...)
		if len(addon.Releases) > 0 {
			parts = append(parts, fmt.Sprint(addon.Releases))
		}
		if digest, isRendered := l.written[addon]; isRendered {
			own = []string{addon.Name, digest, string(settings)}
		}
		written = append(written, own...)
	}
	l.notices.Insert(fluxNotices(c.Addons)...)
	c.Notices = sets.List(l.notices)
	c.Digest = manifest.Hash(parts...)
	c.Revision = c.Digest
	if len(l.written) > 0 {
		c.Revision = manifest.Hash(written...)
	}
	return c, nil
}

// noteObjects returns the file of each of an addon's objects.
func (l *loader) noteObjects(c *Channel, addon *Addon) (files []string) {
	for _, object := range addon.Objects {
		files = append(files, object.Position.File)
		if object.Skip != "" && object.Skip != spec.SkippedSecret {
			l.notices.Insert(fmt.Sprintf("%s: %s is neither applied nor pruned: it is marked %s", object.Position, object.ID, object.Skip))
		}
		// What a kustomization or an entry of its own addon names is read, ignored or not.
		if ignored := enclosing(c.ignored, object.Position.File); strings.Contains(ignored, "/") || c.File != "" {
			c.ignored.Delete(ignored)
		}
	}
	return files
}

// checkReleases fails the addons that have a release of the same name, whose hooks and
// random values would be taken for each other's.
func checkReleases(addons []*Addon) {
	first := map[manifest.ReleaseKey]*Addon{}
	for _, addon := range addons {
		addon.Releases = slices.CompactFunc(addon.Releases, func(a, b spec.Release) bool { return a.Key == b.Key })
		for _, release := range addon.Releases {
			other := cmp.Or(first[release.Key], addon)
			first[release.Key] = other
			if other != addon {
				err := fmt.Errorf("addons %s and %s both have release %s: give each its own name, or name a folder that only holds charts for others in %s", other.Name, addon.Name, release.Key, ignoreFile)
				addon.Err, other.Err = errors.Join(addon.Err, err), errors.Join(other.Err, err)
			}
		}
	}
}
