package daemon

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source/revision"
)

// ChannelName returns the name of a source's channel if the user has given none. That is the channel file's
// metadata.name, or else the source's base name. A source that is unreadable or empty keeps the name of its record.
func ChannelName(
	ctx context.Context, connection *live.Connection, namespace string, loaded *revision.Revision,
) (string, error) {
	c := loaded.Channel
	if c == nil || c.File == "" && !c.AllFilesYield() {
		states, err := record.Channels(ctx, connection, namespace)
		if err != nil {
			return "", errors.Join(loaded.Err, err)
		}
		for _, name := range slices.Sorted(maps.Keys(states)) {
			state := states[name]
			hasNoName := c == nil || len(c.Addons) == 0 || c.YieldsNothing(state.ChannelFile)
			if state.Source == loaded.Location.Shown && hasNoName {
				return name, nil
			}
		}
	}
	if c == nil {
		return "", loaded.Err
	} else if c.File == "" && len(c.Addons) == 0 {
		return "", revision.ErrEmpty
	}
	return record.NameFor(cmp.Or(c.Name, loaded.Location.Name)), nil
}
