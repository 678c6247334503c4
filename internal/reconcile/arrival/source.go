package arrival

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
)

// checkSource returns a revision as it is to be used. Its Channel is nil if there is nothing to work from. before is
// nil for the first arrival.
func (o *Observer) checkSource(next *revision.Revision, before *env.Snapshot) (*revision.Revision, error) {
	state := o.draft.State()
	if err := checkIdentity(next.Location, state, o.env.Options); err != nil {
		return nil, err
	}
	// If the directory were read without its channel file, every version of every manifest would be applied.
	if c, file := next.Channel, state.ChannelFile; c != nil && c.File == "" && file != "" && c.YieldsNothing(file) {
		unreadable := *next
		unreadable.Channel, unreadable.ID, unreadable.Ancestors = nil, "", nil
		const format = "%s is no longer a channel file: restore it, or remove it to use the directory as it is"
		unreadable.Err = fmt.Errorf(format, file)
		if before != nil {
			unreadable.Channel, unreadable.ID = before.Revision.Channel, before.Revision.ID
		}
		next = &unreadable
	}
	hasWork := before != nil || o.env.Writes() && rollback.NeedsNoSource(state, o.env.Controls())
	if next.Channel == nil && hasWork {
		withoutSource := *next
		withoutSource.ID = state.Revision
		withoutSource.Channel = &channel.Channel{File: state.ChannelFile, Form: spec.Form(state.Form)}
		withoutSource.Channel.Addons = withRecorded(nil, state, func(*channel.Addon) error { return plan.ErrUnread })
		next = &withoutSource
	}
	return next, nil
}

// checkIdentity refuses a source that is not the channel's, and a run that lacks the channel's variables.
func checkIdentity(location source.Location, state *record.State, options env.Options) error {
	if !options.Named && !state.ComesFrom(location.Shown, location.Query) {
		other := location.Shown
		if other == state.Source {
			other = "this URL, which has another query"
		}
		const format = "channel %q comes from %s, not %s: " +
			"pass --channel %[1]s if it has moved, or another name for another channel"
		return fmt.Errorf(format, options.Channel, state.Source, other)
	}
	// Each ${NAME} would be applied as text.
	if len(state.Variables) > 0 && len(options.Variables) == 0 && !options.NoVariables {
		const format = "channel %q was last synced with %s: give its variables again, or pass --no-vars if it has none now"
		return fmt.Errorf(format, options.Channel, strings.Join(state.Variables, " "))
	}
	return nil
}

// withUnknownAddons completes a channel whose list of addons is not known. A recorded addon that has not been
// rendered is unknown: it has not left.
func withUnknownAddons(c *channel.Channel, state *record.State) *channel.Channel {
	if !c.Incomplete {
		return c
	}
	loading := slices.ContainsFunc(c.Addons, func(addon *channel.Addon) bool { return addon.Loading })
	completed := *c
	completed.Addons = withRecorded(c.Addons, state, func(addon *channel.Addon) error {
		if addon.Loading = loading; loading {
			return fmt.Errorf("addon %s %w", addon.Name, spec.ErrStillLoading)
		}
		return fmt.Errorf("addon %s is not known while the source's kustomization does not build", addon.Name)
	})
	return &completed
}

// withRecorded returns some addons together with all other addons of a record, sorted by name. Those have no objects,
// and the error that explain gives them.
func withRecorded(addons []*channel.Addon, state *record.State, explain func(*channel.Addon) error) []*channel.Addon {
	missing := sets.KeySet(state.Addons)
	for _, addon := range addons {
		missing.Delete(addon.Label)
	}
	addons = slices.Clone(addons)
	for label := range missing {
		addon := &channel.Addon{Name: state.Addons[label].Name, Label: label}
		addon.Err = explain(addon)
		addons = append(addons, addon)
	}
	slices.SortFunc(addons, func(a, b *channel.Addon) int { return strings.Compare(a.Name, b.Name) })
	return addons
}
