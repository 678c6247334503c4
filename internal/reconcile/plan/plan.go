// Package plan decides what to do about each declared object of one addon. A plan is a pure function of the desired
// state, the live objects, what the addon's worker remembers, and the time. This package makes no request and reads
// no clock.
package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Input is all that an addon's plan is made from.
type Input struct {
	Label   string
	Desired *Desired
	// Live returns the object with an ID if it has the channel's label, and otherwise nil.
	Live func(manifest.ID) *live.Object
	// Unlisted are the kinds whose live objects are unknown, each with the reason.
	Unlisted map[schema.GroupKind]error
	Catalog  *cluster.Catalog
	State    *record.State
	Controls record.Controls
	Memory   Memory
	// Peer returns what another addon has last published about itself.
	Peer func(label string) Peer
	Now  time.Time
	// QuietAt is when the source will have gone unedited for the prune delay.
	QuietAt time.Time

	// Adopt takes objects from other channels, Helm releases and Argo CD applications.
	Adopt bool
	// Health is set if the live objects come with their health.
	Health bool
	// Retry tries failed applies again. Full also applies the objects that seem unchanged.
	Retry, Full bool
}

// Addon returns the addon that is being planned, or nil if the source has no addon with the label.
func (in *Input) Addon() *Addon { return in.Desired.Addons[in.Label] }

// Frozen reports whether the addon's live objects are to be left as they are.
func (in *Input) Frozen() bool { return in.Desired.Frozen(in.Label, in.Controls, in.Now) }

// Plan has a step for each object of one addon.
type Plan struct {
	Label string
	// Addon is nil if the source has no addon with the label.
	Addon    *Addon
	Steps    []Step
	Override Override

	health bool // as in Input
}

// A Restraint changes a plan in place, so that some of its steps wait. Rollback trials and chart releases use this.
type Restraint func(*Input, Plan)

// Make decides on each object by itself, applies a restraint, and then makes the changes wait for
// the addons that they depend on.
func Make(in *Input, restrain Restraint) Plan {
	made := Plan{Label: in.Label, Addon: in.Addon(), Override: in.Desired.Overrides[in.Label], health: in.Health}
	if made.Addon == nil {
		return made
	}
	made.Steps = make([]Step, len(made.Addon.Objects))
	for i, object := range made.Addon.Objects {
		made.Steps[i] = decide(in, object)
	}
	restrain(in, made)
	gate(in, made)
	return made
}
