package reconcile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// standIns puts kept contents in the place of a revision's addons, as it is brought in.
type standIns struct {
	options  Options
	contents *contents
}

// effective is a revision's channel as the cluster is to have it.
type effective struct {
	channel   *channel.Channel
	standIns  map[string]plan.StandIn
	takenBack sets.Set[manifest.ID]
	// states holds the rollback of each addon that has had one, before and after.
	states  map[string][2]*record.Rollback
	notices []string
}

// needNoSource reports whether there is anything to do for a channel whose source has never been read.
func needNoSource(state *record.State, controls record.Controls) bool {
	for label, addon := range state.Addons {
		if addon.Rollback.OnTrial() || addon.Rollback.IsBack() || addon.Rollback != nil && controls.Rollbacks[label] != "" {
			return true
		}
	}
	return false
}

// withoutSource returns an unreadable revision with the record's addons, all of them unread.
func withoutSource(unreadable *revision.Revision, state *record.State) *revision.Revision {
	r := *unreadable
	r.ID, r.Channel = state.Revision, &channel.Channel{File: state.ChannelFile, Form: spec.Form(state.Form)}
	for _, label := range slices.Sorted(maps.Keys(state.Addons)) {
		r.Channel.Addons = append(r.Channel.Addons, &channel.Addon{Name: state.Addons[label].Name, Label: label, Err: plan.ErrUnread})
	}
	return &r
}

// resolve is given a function that returns the source's objects, named as the cluster names them.
func (s *standIns) resolve(ctx context.Context, next *revision.Revision, state *record.State, controls record.Controls, declare func() []channel.Declaration) (effective, error) {
	c := *next.Channel
	c.Addons = slices.Clone(c.Addons)
	e := effective{channel: &c, standIns: map[string]plan.StandIn{}, takenBack: sets.New[manifest.ID](), states: map[string][2]*record.Rollback{}}
	declare = sync.OnceValue(declare)
	for label, recorded := range state.Addons {
		if recorded.Rollback == nil {
			continue
		}
		arrival := rollback.Arrival{Default: s.options.RollbackAfter, Retry: controls.Retries[label] != ""}
		at := slices.IndexFunc(c.Addons, func(addon *channel.Addon) bool { return addon.Label == label })
		if at >= 0 {
			arrival.Addon = c.Addons[at]
		}
		r, err := s.byHand(ctx, rollback.OnArrival(recorded.Rollback, arrival), arrival.Addon, next.ID, controls.Rollbacks[label], &e)
		if err != nil {
			return e, err
		}
		e.states[label] = [2]*record.Rollback{recorded.Rollback, r}
		switch {
		case r == nil || arrival.Addon.Skipped != "":
		case s.options.Mode != Write && r.IsBack():
			e.notices = append(e.notices, "addon "+recorded.Name+" is rolled back: this is what channeld retry would apply")
		case r.IsBack() || r.OnTrial() && arrival.Addon.Err != nil && s.options.Mode == Write && !awaitsHooks(state, label):
			c.Addons[at], err = s.standIn(ctx, arrival.Addon, recorded, r, declare(), &e)
		}
		if err != nil {
			return e, err
		}
	}
	if len(e.standIns) > 0 {
		c.Digest = manifest.Hash(c.Digest, fmt.Sprint(slices.Sorted(maps.Keys(e.standIns))))
	}
	return e, nil
}

// awaitsHooks is true of a content whose objects must not be applied yet.
func awaitsHooks(state *record.State, label string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(state.Releases)), func(release record.Release) bool {
		return release.Addon == label && release.Run.Stage == record.PreHooks
	})
}

// byHand carries out `channeld rollback`, which names the content to go to.
func (s *standIns) byHand(ctx context.Context, r *record.Rollback, addon *channel.Addon, revision, wanted string, e *effective) (*record.Rollback, error) {
	previous, found := r.Previous()
	if !found || previous.Content != wanted {
		return r, nil
	}
	if _, err := s.contents.get(ctx, previous); errors.Is(err, kept.ErrLost) {
		e.notices = append(e.notices, "addon "+addon.Name+" is not rolled back: "+lostContent(previous))
		return r, nil
	} else if err != nil {
		return nil, err
	}
	back := record.Back{To: previous, From: r.Latest().Content, FromRevision: r.Latest().Revision, Cause: "somebody has run channeld rollback"}
	if addon.Err == nil && addon.Content != back.From {
		back.From, back.FromRevision = addon.Content, revision
	}
	return rollback.RolledBack(*r, back), nil
}

// standIn returns the addon that takes the place of the source's.
func (s *standIns) standIn(ctx context.Context, source *channel.Addon, recorded *record.Addon, r *record.Rollback, declared []channel.Declaration, e *effective) (*channel.Addon, error) {
	name := r.Latest()
	if r.IsBack() {
		name = r.Back.To
	}
	objects, takenBack, err := s.objectsOf(ctx, source, r, declared)
	switch {
	case live.Transient(err):
		return nil, err
	case err != nil && r.IsBack():
		broken := *source
		broken.Objects, broken.Err = nil, fmt.Errorf("addon %s is rolled back, and %s: fix the source, or run channeld retry %s", source.Name, lostContent(name), source.Label)
		return &broken, nil
	case err != nil:
		klog.FromContext(ctx).V(1).Info("Cannot restore a content on trial", "addon", source.Name, "err", err)
		return source, nil
	}

	// What has moved to another addon since is that one's.
	others := sets.New[manifest.ID]()
	for _, d := range declared {
		if d.Addon != source {
			others.Insert(d.ID)
		}
	}
	e.takenBack = e.takenBack.Union(takenBack.Difference(others))
	e.standIns[source.Label] = plan.StandIn{Back: r.Back, Err: source.Err}
	return &channel.Addon{
		Name:     source.Name,
		Label:    source.Label,
		Objects:  slices.DeleteFunc(objects, func(object *manifest.Object) bool { return others.Has(object.ID) }),
		Content:  name.Content,
		Form:     spec.Form(recorded.Form),
		Settings: spec.Settings{Prune: recorded.Prune, Selector: recorded.Selector, DependsOn: recorded.DependsOn},
	}, nil
}

func (s *standIns) objectsOf(ctx context.Context, source *channel.Addon, r *record.Rollback, declared []channel.Declaration) ([]*manifest.Object, sets.Set[manifest.ID], error) {
	if !r.IsBack() {
		content, err := s.contents.get(ctx, r.Latest())
		if err != nil {
			return nil, nil, err
		}
		objects, err := content.Restore()
		return objects, nil, err
	}

	retreat := rollback.Retreat{Applied: source.Content == r.Latest().Content}
	for _, d := range declared {
		if d.Addon == source {
			retreat.Source = append(retreat.Source, d.Object)
		}
	}
	for _, name := range r.Contents() {
		content, err := s.contents.get(ctx, name)
		switch {
		case err != nil && (name == r.Back.To || !errors.Is(err, kept.ErrLost)):
			return nil, nil, err
		case name == r.Back.To:
			retreat.To = content
			return retreat.Objects()
		case err == nil:
			retreat.Later = append(retreat.Later, content)
		}
	}
	return nil, nil, kept.ErrLost
}

// noteRollbacks enters the states that an arrival has worked out, and returns the labels
// of the addons whose stand-in has changed. It needs the lock.
func (m *memory) noteRollbacks(e effective, before *plan.Desired) (changed []string) {
	for label, states := range e.states {
		if recorded := m.now.state.Addons[label]; recorded != nil && recorded.Rollback == states[0] {
			m.setRollback(label, states[1])
		} else if states[0] != states[1] {
			m.standInsStale = true // a pass has changed it meanwhile
		}
		if before != nil && !reflect.DeepEqual(before.StandIns[label], e.standIns[label]) || states[0] != states[1] {
			changed = append(changed, label)
		}
	}
	return changed
}
