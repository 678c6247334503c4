package format

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/charts"
	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/plain"
	"channeld.io/channeld/internal/render/remote"
	"channeld.io/channeld/pkg/address"
)

var errNoFiles = errors.New("a channel file that is fetched by itself has no files beside it: " +
	"give the chart a repo and write its values in the entry, or publish the channel as an archive")

// origin is what the paths in a channel file are relative to: a URL if url is set, and otherwise a directory.
type origin struct {
	dir    files.Place
	ignore ignoreRules
	url    *url.URL
}

// entryContent finds the chart, file, directory or address that an entry of a channel file names.
type entryContent struct {
	load   *render.Load
	walker *walker
	from   origin
}

// addRenderers gives the addon of each entry its renderers.
func (c entryContent) addRenderers(ctx context.Context, entries []channelEntry) {
	// The walker visits one tree at a time, so all downloads are made first, in parallel.
	parallel.Each(entries, render.AtOnce, func(e channelEntry) {
		if need, err := c.need(e.fields); err == nil && need != nil {
			c.load.Remotes.Get(ctx, *need)
		}
	})
	for _, e := range entries {
		e.addon.Renderers = c.renderers(ctx, e)
	}
}

func (c entryContent) renderers(ctx context.Context, e channelEntry) []render.Renderer {
	if e.fields.Helm != nil {
		return c.chart(e)
	}
	need, err := c.need(e.fields)
	if err != nil {
		return failing(e.at.String(), fmt.Errorf("manifest: %w", err))
	}
	if need != nil {
		e.addon.Remotes = []remote.Need{*need}
		return c.remoteManifest(ctx, e, *need)
	}
	target, err := c.load.Files.Enter(c.from.dir, e.fields.Manifest)
	if err != nil {
		return failing(e.at.String(), fmt.Errorf("manifest %s: %w", e.fields.Manifest, err))
	}
	return c.walker.walk(entry{place: target}, c.from.ignore, nil)
}

func (c entryContent) chart(e channelEntry) []render.Renderer {
	spec := *e.fields.Helm
	if c.from.url != nil && (!spec.IsRemote() || len(spec.ValuesFiles) > 0) {
		return failing(e.at.String(), errNoFiles)
	}
	return []render.Renderer{charts.Release{
		Spec:    spec,
		File:    e.at.File,
		Dir:     c.from.dir,
		Addon:   e.addon.Name,
		Variant: e.fields.ID + e.fields.KubernetesVersion,
	}}
}

func (c entryContent) remoteManifest(ctx context.Context, e channelEntry, need remote.Need) []render.Renderer {
	fetched := c.load.Remotes.Get(ctx, need)
	if fetched.Content != nil && fetched.Content.Files != nil {
		target, err := remote.Enter(c.load.Files, remote.MountPoint(need.Address), need.Address)
		if err != nil {
			return failing(e.at.String(), err)
		}
		return c.walker.walk(entry{place: target}, nil, nil)
	}
	name, isRelative := address.Redact(need.URL), !address.IsRemote(e.fields.Manifest)
	if location, err := url.Parse(e.fields.Manifest); err == nil && isRelative {
		name = location.Path
	}
	verify := hashVerifier(e.fields.ManifestHash, isRelative)
	return []render.Renderer{plain.Download{Parser: c.walker.parser, Name: name, Fetched: fetched, Verify: verify}}
}

// need returns what must be fetched for an entry's manifest. It returns nil if the manifest is in the source.
func (c entryContent) need(fields entryFields) (*remote.Need, error) {
	var a address.Address
	var err error
	switch {
	case address.IsRemote(fields.Manifest):
		a, err = address.Parse(fields.Manifest)
	case c.from.url != nil && fields.Manifest != "":
		a, err = relativeTo(c.from.url, fields.Manifest)
	default:
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	need := &remote.Need{Address: a, Polled: true}
	if hash := fields.ManifestHash; isSHA256(hash) && !a.IsTree() {
		need.Matches = func(data []byte) bool { return render.HashesOf(data).Match(hash) }
	}
	return need, c.load.Remotes.CheckAllowed(c.from.dir, a)
}

func relativeTo(base *url.URL, name string) (address.Address, error) {
	location, err := base.Parse(name)
	if err != nil {
		return address.Address{}, errors.New("this is not a valid URL")
	}
	return address.File(location)
}
