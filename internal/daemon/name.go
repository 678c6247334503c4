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

// ChannelName returns the name of a source's channel where the user gave none:
// the channel file's metadata.name, else the source's base name. A source that is
// in no state to say keeps the name under which a record knows it.
func ChannelName(ctx context.Context, connection *live.Connection, namespace string, loaded *revision.Revision) (string, error) {
	c := loaded.Channel
	if c == nil || c.File == "" && !c.AllFilesYield() {
		states, err := record.Channels(ctx, connection, namespace)
		if err != nil {
			return "", errors.Join(loaded.Err, err)
		}
		for _, name := range slices.Sorted(maps.Keys(states)) {
			if state := states[name]; state.Source == loaded.Location.Shown && (c == nil || len(c.Addons) == 0 || c.YieldsNothing(state.ChannelFile)) {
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
