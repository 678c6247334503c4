package channel

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// wantedEntry is an entry of a channel file that is to be loaded.
type wantedEntry struct {
	at    manifest.Position
	addon *Addon
	spec  addonEntry
}

// manifestJobs returns the jobs for an entry's chart, file, directory or address.
func (l *loader) manifestJobs(ctx context.Context, e wantedEntry, from origin) []job {
	if e.spec.Helm != nil {
		return []job{func() *document { return l.chartEntry(ctx, e.at, e.addon.Name, e.spec, from) }}
	}
	need, err := l.manifestNeed(e.spec, from)
	switch {
	case err != nil:
		return refusal(e.at.String(), fmt.Errorf("manifest: %w", err))
	case need == nil:
		target, err := l.enter(from.dir, e.spec.Manifest)
		if err != nil {
			return refusal(e.at.String(), fmt.Errorf("manifest %s: %w", e.spec.Manifest, err))
		}
		return l.walk(ctx, entry{place: target}, from.ignore, nil)
	}

	result := l.fetch(ctx, *need)
	l.noteRemotes(ctx, e.addon, []Need{*need})
	name, relative := address.Redact(need.URL), !address.IsRemote(e.spec.Manifest)
	if location, err := url.Parse(e.spec.Manifest); err == nil && relative {
		name = location.Path
	}
	switch {
	case result.Remote == nil:
		return []job{func() *document {
			return &document{name: name, err: result.err, loading: errors.Is(result.err, spec.ErrStillLoading)}
		}}
	case result.Files == nil:
		return []job{func() *document { return l.downloaded(name, result, pin{e.spec.ManifestHash, relative}) }}
	}
	target, err := l.enterRemote(need.Address)
	if err != nil {
		return refusal(e.at.String(), err)
	}
	return l.walk(ctx, entry{place: target}, nil, nil)
}

// manifestNeed returns nil for an entry whose objects are in the source.
func (l *loader) manifestNeed(spec addonEntry, from origin) (*Need, error) {
	var a address.Address
	var err error
	switch {
	case address.IsRemote(spec.Manifest):
		a, err = address.Parse(spec.Manifest)
	case from.url != nil && spec.Manifest != "":
		a, err = relativeTo(from.url, spec.Manifest)
	default:
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	need := &Need{Address: a, Polled: true}
	if isSHA256(spec.ManifestHash) && !a.IsTree() {
		need.Matches = func(data []byte) bool { return hashesOf(data, sha256.Sum256(data)).match(spec.ManifestHash) }
	}
	return need, l.mayName(from.dir, a)
}

func relativeTo(base *url.URL, name string) (address.Address, error) {
	location, err := base.Parse(name)
	if err != nil {
		return address.Address{}, errors.New("this is not a valid URL")
	}
	return address.File(location)
}

// downloaded parses a manifest that has come by itself.
func (l *loader) downloaded(name string, result fetched, expected pin) *document {
	parsed := l.onCore(func() *document { return l.parse(name, result.Data) })
	d := expected.check(parsed)
	// The copy that stands in is an older one, so the fault is not in its hash.
	if result.err != nil && d.err != nil && parsed.err == nil {
		return &document{name: name, err: result.err, loading: errors.Is(result.err, spec.ErrStillLoading)}
	}
	return d
}

// entryJobs returns the jobs of those entries that are among some addons.
func (l *loader) entryJobs(ctx context.Context, entries []wantedEntry, addons []*Addon, from origin) map[*Addon][]job {
	loaded := sets.New(addons...)
	entries = slices.DeleteFunc(entries, func(e wantedEntry) bool { return !loaded.Has(e.addon) })
	// Trees are walked one at a time, so everything is fetched first.
	parallel.Each(entries, waitersAtOnce, func(e wantedEntry) {
		if need, err := l.manifestNeed(e.spec, from); err == nil && need != nil {
			l.fetch(ctx, *need)
		}
	})
	jobs := map[*Addon][]job{}
	for _, e := range entries {
		jobs[e.addon] = l.manifestJobs(ctx, e, from)
	}
	return jobs
}
