package rollback

import (
	"fmt"

	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
)

// choice is the kept content that overrides an addon of the source. The zero value overrides nothing.
type choice struct {
	content record.Kept
	// state is the addon's state once the source has been taken into account.
	state *record.Rollback
}

// choose decides what is desired for one addon. source is nil if the addon has left.
func choose(state *record.State, label string, source *channel.Addon, options env.Options) choice {
	r := Next(state.RollbackOf(label), SourceRead{source, options.RollbackAfter})
	switch {
	case r == nil || source.Skipped != "" || !options.Writes():
	case r.IsBack():
		return choice{r.Back.To, r}
	// A bad content must be judged, and taken back, even if it has cut the cluster off from its source.
	case r.OnTrial() && source.Err != nil && !awaitsHooks(state, label):
		return choice{r.Latest(), r}
	}
	return choice{}
}

// id differs between two choices that make the addon differ. It is empty if nothing is overridden.
func (c choice) id() string {
	if c.state == nil {
		return ""
	}
	return fmt.Sprint(c.content, c.state.Latest(), c.state.Back)
}

// awaitsHooks reports whether the objects of an addon's content must not be applied yet.
func awaitsHooks(state *record.State, label string) bool {
	for _, release := range state.Releases {
		if release.Addon == label && release.Run.Stage == record.PreHooks {
			return true
		}
	}
	return false
}

// Fits reports whether a snapshot has the override that an addon's state calls for. If it has not, nothing of the
// addon may be written until the desired state has been worked out again.
func Fits(snapshot *env.Snapshot, label string, options env.Options) bool {
	return choose(snapshot.Record.State(), label, snapshot.Source[label], options).id() == snapshot.Overridden[label]
}

// NeedsNoSource reports whether there is anything to do for a channel whose source has never been read.
func NeedsNoSource(state *record.State, controls record.Controls) bool {
	for label, addon := range state.Addons {
		if r := addon.Rollback; r.OnTrial() || r.IsBack() || r != nil && controls.Rollbacks[label] != "" {
			return true
		}
	}
	return false
}
