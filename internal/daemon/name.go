package daemon

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source"
)

// ChannelName returns the name of a source's channel where the user gave none:
// the channel file's metadata.name, else the source's base name. A source that is
// in no state to say keeps the name under which a record knows it.
func ChannelName(ctx context.Context, connection *live.Connection, namespace string, src *source.Source) (string, error) {
	snapshot := src.Latest()
	c := snapshot.Channel
	if c == nil || c.File == "" && !c.Gapless() {
		states, err := record.Channels(ctx, connection, namespace)
		if err != nil {
			return "", errors.Join(snapshot.Err, err)
		}
		for _, name := range slices.Sorted(maps.Keys(states)) {
			if state := states[name]; state.Source == src.Location() && (c == nil || len(c.Addons) == 0 || c.Barren(state.ChannelFile)) {
				return name, nil
			}
		}
	}
	if c == nil {
		return "", snapshot.Err
	} else if c.File == "" && len(c.Addons) == 0 {
		return "", source.ErrEmpty
	}
	return record.NameFor(cmp.Or(c.Name, src.Name())), nil
}
