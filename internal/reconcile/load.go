package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

// errNoChannel means that the snapshot's error leaves nothing to work from.
var errNoChannel = errors.New("no channel")

// load reads the record, the source and the live objects.
func (p *pass) load(ctx context.Context) error {
	lost, err := p.loadRecord(ctx)
	if err != nil {
		return err
	}
	location := p.source.Location()
	if !p.Named && !p.state.ComesFrom(location) {
		return fmt.Errorf("channel %q comes from %s, not %s: pass --channel %[1]s if it has moved, or another name for another channel",
			p.Channel, p.state.Source, location)
	}
	p.state.Source = cmp.Or(p.state.Source, location)
	first := p.state.FullPass.IsZero()
	if !first && !p.preview && (p.now.Sub(p.state.FullPass).Abs() >= fullPassEvery || p.controls.Resync != p.state.Resynced && p.controls.Resync != "") {
		p.Full = true
	}
	if p.Full {
		p.cache.Forget()
		p.source.Read(ctx)
	}
	if err := p.loadSnapshot(); err != nil {
		return err
	}
	if err := p.declare(ctx); err != nil {
		return err
	}
	scope, versions := p.scope()
	p.cache.Retain(scope)
	p.unlisted = p.cache.Track(ctx, scope, versions)
	// A first install needs no sweep, but marks without a record mean that it is none.
	if p.Full && !first || first && (lost || len(p.cache.Marked()) > 0) {
		p.sweep(ctx, scope)
		p.unlisted = p.cache.Track(ctx, scope, versions)
	}
	p.before = p.cache.Marked()
	if first && (lost || len(p.before) > 0) {
		p.note("", manifest.ID{}, Notice, fmt.Sprintf("%s was missing or damaged, and is rebuilt from the objects' marks: controls that were set on it may be gone", p.store.ID()))
		for kind := range p.unlisted {
			p.state.Doubts.Unswept = append(p.state.Doubts.Unswept, kind.String())
		}
	}
	p.seedTrust()
	return ctx.Err()
}

// scope returns where the channel may have objects, and the version in which
// the source declares each kind.
func (p *pass) scope() (live.Scope, map[schema.GroupKind]string) {
	scope, versions := p.state.Scope(), map[schema.GroupKind]string{}
	for _, it := range p.items {
		scope.Add(it.GroupKind(), it.Namespace)
		versions[it.GroupKind()] = it.Version
	}
	return scope, versions
}

// loadRecord reports whether there is known to have been a record that is now lost.
func (p *pass) loadRecord(ctx context.Context) (lost bool, err error) {
	existed := p.store.Exists()
	if p.state, err = p.store.Load(ctx); err != nil {
		return false, err
	}
	p.controls = p.store.Controls()
	if p.state != nil {
		return false, nil
	}
	p.state = &record.State{Addons: map[string]*record.Addon{}}
	return existed || p.store.Exists(), nil
}

func (p *pass) sweep(ctx context.Context, scope live.Scope) {
	for _, err := range Leaves(p.cache.Sweep(ctx, scope)) {
		p.note("", manifest.ID{}, Notice, "the search for stray objects is incomplete: "+err.Error())
	}
}

func (p *pass) loadSnapshot() error {
	p.snapshot = p.source.Latest()
	if c, file := p.snapshot.Channel, p.state.ChannelFile; c != nil && c.File == "" && file != "" && c.Barren(file) {
		// Read as a plain directory, every version of every manifest would be applied.
		p.snapshot = &source.Snapshot{Err: fmt.Errorf("%s is no longer a channel file: restore it, or remove it to use the directory as it is", file)}
	}
	if p.channel = p.snapshot.Channel; p.channel == nil {
		return errNoChannel
	}
	p.result.Revision, p.state.Source, p.state.ChannelFile = p.snapshot.Revision, p.source.Location(), p.channel.File
	p.addons = make(map[string]*channel.Addon, len(p.channel.Addons))
	for _, addon := range p.channel.Addons {
		p.addons[addon.Label] = addon
		if p.fail(addon.Label, addon.Err); addon.Skipped != "" {
			p.note(addon.Label, manifest.ID{}, Notice, "addon "+addon.Name+" is skipped: it "+addon.Skipped)
		}
	}
	p.fail("", p.snapshot.Err)
	for _, notice := range p.channel.Notices {
		p.note("", manifest.ID{}, Notice, notice)
	}
	if p.newSource = p.channel.Digest != p.digest; p.Full || p.newSource {
		clear(p.failures)
	}
	return nil
}

// frozen reports whether the live objects of the addon with a label are to be
// left as they are, declared or not.
func (p *pass) frozen(label string) bool {
	_, suspended := p.controls.Suspended(label)
	addon := p.addons[label]
	return suspended || addon != nil && (addon.Err != nil || addon.Skipped != "")
}
