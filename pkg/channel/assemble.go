package channel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/format"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// assembly puts a Channel together from the description of a source and the outputs of its renderers.
type assembly struct {
	load    *render.Load
	channel *Channel
	notices sets.Set[string]

	// objects holds every rendered object, also of addons that are broken. An addon may be broken
	// only because it lacks a variable that one of its own objects gives.
	objects []*manifest.Object
	// errs holds the errors of all descriptions of an addon, by the addon's name.
	errs map[string][]error
	// written holds the digest that stands for an addon in the Revision, if its objects may differ between clusters.
	written map[*Addon]string
	// noNamespaceNotices holds format.Addon.NoNamespaceNotice for the addons that have one.
	noNamespaceNotices map[*Addon]func(*manifest.Object) string
}

func newAssembly(load *render.Load, description *format.Description, unread format.Unread) *assembly {
	return &assembly{
		load: load,
		channel: &Channel{
			Name:       description.Name,
			File:       description.File,
			Form:       description.Form,
			Incomplete: description.Incomplete,
			emptyFiles: unread.Misnamed,
			emptyDirs:  unread.EmptyDirs,
			ignored:    unread.Ignored,
		},
		notices:            sets.New(unread.Notices...),
		errs:               map[string][]error{},
		written:            map[*Addon]string{},
		noNamespaceNotices: map[*Addon]func(*manifest.Object) string{},
	}
}

// add makes an addon from its description and the outputs of its renderers.
func (a *assembly) add(ctx context.Context, described *format.Addon, outputs []*render.Output) {
	settings, settingsErr := described.FinalSettings(outputs)
	addon := &Addon{
		Name:     described.Name,
		Label:    manifest.LabelValue(described.Name),
		Skipped:  described.Skipped,
		Form:     formOf(outputs),
		Settings: settings,
	}
	errs, remotes := []error{described.Err, settingsErr}, slices.Clone(described.Remotes)
	for _, output := range outputs {
		addon.Objects = append(addon.Objects, output.Objects...)
		addon.Releases = append(addon.Releases, output.Releases...)
		addon.Loading = addon.Loading || output.Loading
		errs, remotes = append(errs, a.noteOutput(output)), append(remotes, output.Remotes...)
	}
	loading, unreachable := a.load.Remotes.Stale(ctx, remotes)
	addon.Loading, addon.Unreachable = addon.Loading || loading, unreachable

	err := errors.Join(errs...)
	a.errs[addon.Name] = append(a.errs[addon.Name], err)
	a.objects = append(a.objects, addon.Objects...)
	if digest := writtenDigest(outputs); digest != "" {
		a.written[addon] = digest
	}
	if described.Overridden || described.OmitIfEmpty && len(addon.Objects) == 0 && err == nil {
		return
	}
	a.channel.Addons = append(a.channel.Addons, addon)
	if described.NoNamespaceNotice != nil {
		a.noNamespaceNotices[addon] = described.NoNamespaceNotice
	}
}

// noteOutput takes in what an output says about the whole channel. It returns the output's error,
// unless the error only deserves a notice.
func (a *assembly) noteOutput(output *render.Output) error {
	c := a.channel
	c.Unpinned = c.Unpinned || output.Unpinned
	c.emptyFiles.Insert(output.EmptyFiles...)
	if len(output.Objects)+len(output.Parts) == 0 {
		c.emptyFiles.Insert(output.Name)
	}
	a.notices.Insert(output.Notices...)
	if errors.Is(output.Err, manifest.ErrNotManifest) {
		a.notices.Insert(fmt.Sprintf("%s: skipped: %v", output.Name, manifest.ErrNotManifest))
		return nil
	}
	return output.Err
}

func formOf(outputs []*render.Output) spec.Form {
	var built []string
	for _, output := range outputs {
		if output.Built {
			built = append(built, output.Name)
		}
	}
	if len(built) == 0 {
		return spec.FormFiles
	}
	return spec.FormBuilt + spec.Form(" "+manifest.Hash(built...)[:8])
}

// finish makes the checks that need all addons, and computes the digests.
func (a *assembly) finish(options Options) (*Channel, error) {
	c := a.channel
	if len(c.Addons) > format.MaxAddons {
		return nil, format.ErrTooManyAddons
	}
	if err := a.load.Usage.Err(); err != nil {
		return nil, err
	}
	a.notices.Insert(noNamespaceNotices(c, a.noNamespaceNotices)...)
	slices.SortFunc(c.Addons, func(a, b *Addon) int { return strings.Compare(a.Name, b.Name) })
	for _, addon := range c.Addons {
		addon.Err = errors.Join(a.errs[addon.Name]...)
	}
	checkDependencies(c.Addons)
	checkReleases(c.Addons)
	if options.SkipSecrets {
		a.notices.Insert(skipSecrets(c.Addons, options.Cluster != nil))
	}
	for _, addon := range c.Addons {
		if addon.Err != nil || addon.Skipped != "" {
			addon.Objects, addon.Unreachable = nil, nil
		}
		addon.Content = contentDigest(addon.Objects)
	}
	if err := c.setDigests(a.written); err != nil {
		return nil, err
	}
	c.unignoreUsedFiles()
	c.Notices = sets.List(a.notices.Insert(skipNotices(c.Addons)...).Insert(fluxNotices(c.Addons)...))
	c.Unsettled = a.load.Unsettled()
	return c, nil
}
