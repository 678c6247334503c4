package plan

import (
	"maps"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/pkg/channel/spec"
)

// Peer is what an addon publishes for the addons that wait for it.
type Peer struct {
	Obstacle Obstacle
	// WaitingDefinitions are the kinds whose CRDs the addon does not apply yet, each with what the CRD waits for.
	WaitingDefinitions map[schema.GroupKind]Blocker
}

// UnknownPeer stands for an addon whose worker has not yet planned the addon as the source now has it.
var UnknownPeer = Peer{Obstacle: Obstacle{Reason: "it has not been checked yet"}}

// Equal reports whether an addon that waits would see no difference between the two.
func (p Peer) Equal(other Peer) bool {
	return p.Obstacle == other.Obstacle && maps.Equal(p.WaitingDefinitions, other.WaitingDefinitions)
}

// Peer returns what other addons get to see of the plan.
func (p Plan) Peer() Peer {
	peer := Peer{Obstacle: p.obstacle()}
	for _, s := range p.Steps {
		// The order of stages already makes other addons wait for a CRD that is being applied.
		if s.Object.Defines == nil || s.Intent != Wait || s.Blocker == NeedsAnswer {
			continue
		}
		if peer.WaitingDefinitions == nil {
			peer.WaitingDefinitions = map[schema.GroupKind]Blocker{}
		}
		peer.WaitingDefinitions[s.Object.Defines.GroupKind] = s.Blocker
	}
	return peer
}

// Obstacle is why an addon is not healthy. The zero value means that the addon is healthy.
type Obstacle struct {
	Reason      string
	NeedsPerson bool
}

// obstacle returns what the addon's dependents wait for.
func (p Plan) obstacle() Obstacle {
	switch {
	case p.Addon == nil:
		return Obstacle{}
	case p.Addon.Loading:
		return Obstacle{Reason: "it " + spec.ErrStillLoading.Error()}
	case p.Override.Back != nil:
		return Obstacle{"it is rolled back", true}
	case p.Addon.Err != nil:
		return Obstacle{"it does not load", true}
	}
	var first Obstacle
	for _, s := range p.Steps {
		switch {
		case s.Blocker == NeedsPerson && !s.HeldBack || s.Intent == Suspend && s.Live == nil:
			return Obstacle{s.Object.String() + " cannot be applied", true}
		case s.Degraded:
			return Obstacle{s.Object.String() + " " + s.Unready, true}
		case first.Reason != "":
		case s.Outstanding():
			first.Reason = s.Object.String() + " is not applied yet"
		case s.Intent == Suspend && s.Live.Unready != "" && s.Object.Hook == nil && p.health:
			first.Reason = s.Object.String() + " is suspended, and not ready: " + s.Live.Unready
		case s.Unready != "":
			first.Reason = s.Object.String() + " " + s.Unready
		}
	}
	return first
}
