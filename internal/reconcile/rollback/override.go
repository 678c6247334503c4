package rollback

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// Effective is a revision's channel as the cluster is to have it, with kept contents in the place of some addons.
type Effective struct {
	Channel   *channel.Channel
	Overrides map[string]plan.Override
	// Overridden is env.Snapshot.Overridden.
	Overridden map[string]string
	// TakenBack are the objects that the rollbacks delete.
	TakenBack sets.Set[manifest.ID]
	// Affected are the labels of the addons whose state the source changes.
	Affected []string
	Notices  []string
}

// Override works out the effective channel. It changes no state. declare returns the source's objects, named as the
// cluster names them.
func (l *Library) Override(
	ctx context.Context, source *channel.Channel, state *record.State, declare func() []channel.Declaration,
) (*Effective, error) {
	c := *source
	c.Addons = slices.Clone(c.Addons)
	e := &Effective{
		Channel:    &c,
		Overrides:  map[string]plan.Override{},
		Overridden: map[string]string{},
		TakenBack:  sets.New[manifest.ID](),
	}
	declare = sync.OnceValue(declare)
	for i, addon := range c.Addons {
		before := state.RollbackOf(addon.Label)
		after := Next(before, SourceRead{addon, l.env.RollbackAfter})
		if after != before {
			e.Affected = append(e.Affected, addon.Label)
		}
		if after.IsBack() && !l.env.Writes() && addon.Skipped == "" {
			e.Notices = append(e.Notices, "addon "+addon.Name+" is rolled back: this is what channeld retry would apply")
		}
		chosen := choose(state, addon.Label, addon, l.env.Options)
		if chosen.state == nil {
			continue
		}
		e.Overridden[addon.Label] = chosen.id()
		objects, takenBack, err := l.objectsOf(ctx, chosen, addon, declare())
		switch {
		case err == nil:
			c.Addons[i] = e.override(addon, chosen, state.Addons[addon.Label], objects)
			e.TakenBack = e.TakenBack.Union(takenBack)
		case live.Transient(err):
			return nil, err
		case chosen.state.IsBack():
			c.Addons[i] = withLostContent(addon, chosen.content)
		default:
			klog.FromContext(ctx).V(1).Info("Cannot restore a content on trial", "addon", addon.Name, "err", err)
		}
	}
	if len(e.Overrides) > 0 {
		c.Digest = manifest.Hash(c.Digest, fmt.Sprint(slices.Sorted(maps.Keys(e.Overrides))))
	}
	return e, nil
}

// override notes an override, and returns the addon that takes the place of the source's.
func (e *Effective) override(
	source *channel.Addon, chosen choice, recorded *record.Addon, objects []*manifest.Object,
) *channel.Addon {
	e.Overrides[source.Label] = plan.Override{Back: chosen.state.Back, Err: source.Err}
	addon := &channel.Addon{Name: source.Name, Label: source.Label, Objects: objects, Content: chosen.content.Content}
	addon.Form = spec.Form(recorded.Form)
	addon.Prune, addon.Selector, addon.DependsOn = recorded.Prune, recorded.Selector, recorded.DependsOn
	return addon
}

func withLostContent(source *channel.Addon, content record.Kept) *channel.Addon {
	broken := *source
	broken.Objects = nil
	broken.Err = fmt.Errorf("addon %s is rolled back, and %s: fix the source, or run channeld retry %s",
		source.Name, describeLost(content), source.Label)
	return &broken
}

// objectsOf returns the objects of an override, and the objects that it deletes. An object that has moved to another
// addon since belongs to that addon, and so is in neither.
func (l *Library) objectsOf(
	ctx context.Context, chosen choice, source *channel.Addon, declared []channel.Declaration,
) (objects []*manifest.Object, takenBack sets.Set[manifest.ID], err error) {
	retreat := Retreat{Applied: source.Content == chosen.state.Latest().Content}
	others := sets.New[manifest.ID]()
	for _, d := range declared {
		if d.Addon == source {
			retreat.Source = append(retreat.Source, d.Object)
		} else {
			others.Insert(d.ID)
		}
	}
	retreat.To, err = l.get(ctx, chosen.content)
	if err != nil {
		return nil, nil, err
	}
	if !chosen.state.IsBack() {
		objects, err = retreat.To.Restore()
	} else if retreat.Later, err = l.contentsSince(ctx, chosen); err == nil {
		objects, takenBack, err = retreat.Objects()
	}
	hasMoved := func(object *manifest.Object) bool { return others.Has(object.ID) }
	return slices.DeleteFunc(objects, hasMoved), takenBack.Difference(others), err
}

// contentsSince returns the contents that were applied after the chosen one, the latest first, unless they are lost.
func (l *Library) contentsSince(ctx context.Context, chosen choice) (later []*kept.Content, err error) {
	names := chosen.state.Contents()
	for _, name := range names[:max(0, slices.Index(names, chosen.content))] {
		content, err := l.get(ctx, name)
		if err == nil {
			later = append(later, content)
		} else if !errors.Is(err, kept.ErrLost) {
			return nil, err
		}
	}
	return later, nil
}
