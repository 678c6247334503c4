package reconcile

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/applier"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// massFloor is the number of deletes that never counts as a mass delete.
const massFloor = 10

// brakes hold what they look at once for all candidates.
type brakes struct {
	*pass
	disjoint, unrecorded sets.Set[string]
	broken               string
	// unsettled are the items that are not as declared.
	unsettled []*item
	// unhealthy says, for the label of an addon with wait: true, what it waits for.
	unhealthy map[string]string
}

func (p *pass) brakes(catalog *cluster.Catalog) *brakes {
	b := &brakes{pass: p, disjoint: sets.New(slices.Concat(p.state.Doubts.Disjoint...)...), unrecorded: sets.New(p.state.Doubts.Unrecorded...), unhealthy: map[string]string{}}
	for _, addon := range p.channel.Addons {
		if addon.Err != nil {
			b.broken = addon.Name
		}
	}
	for _, it := range p.items {
		if it.wanting() {
			b.unsettled = append(b.unsettled, it)
		} else if it.Addon.Wait && !p.preview && b.unhealthy[it.Addon.Label] == "" {
			if reason := p.unready(catalog, it); reason != "" {
				b.unhealthy[it.Addon.Label] = it.String() + " " + reason
			}
		}
	}
	return b
}

// reason returns why a brake holds a candidate, or "". The brake on mass deletes
// needs the guards' verdicts, and is massReason.
func (b *brakes) reason(ctx context.Context, c pruner.Candidate) string {
	label, uid := addonOf(c), shortUID(c.UID)
	addon, file := b.addons[label], b.channel.Silenced(c.Marks())
	if !b.AllowMassPrune {
		switch {
		case len(b.items) == 0 && b.broken == "":
			return "would go because the source is empty: restore the source"
		case b.disjoint.Has(uid):
			return "would go because the source declared none of the channel's live objects: check that it is the right source"
		case file != "":
			return fmt.Sprintf("came from %s, which is still there and yields nothing: restore it, or remove it", file)
		case addon != nil && len(addon.Objects) == 0:
			return fmt.Sprintf("came from addon %s, which is still there and yields nothing: restore the addon, or remove it", addon.Name)
		}
	}
	switch {
	case b.broken != "":
		return fmt.Sprintf("may have moved to addon %s, which does not load: fix that addon", b.broken)
	case b.unrecorded.Has(uid):
		return "was already undeclared when the record was rebuilt or found to lack it: declare it again if it is needed"
	case b.troubled.Has(label) || b.troubled.Has(c.Rule.Addon):
		return fmt.Sprintf("stays while addon %s has an error: fix that", b.nameOf(label))
	case b.unseenResources != "" && manifest.StageOf(c.GroupKind()) < manifest.StageCustom:
		return fmt.Sprintf("may be needed to finish deleting objects of kind %s, which cannot be listed: fix that", b.unseenResources)
	case b.unhealthy[label] != "":
		b.result.Gated = true
		return fmt.Sprintf("stays until addon %s is healthy: %s", addon.Name, b.unhealthy[label])
	}
	return b.replacementReason(ctx, c)
}

// replacementReason holds a candidate while something that may take its place is missing.
func (b *brakes) replacementReason(ctx context.Context, c pruner.Candidate) string {
	for _, it := range b.unsettled {
		sameAddon := it.Addon.Label == addonOf(c)
		// The same name under another kind may be the same object with its kind misspelt.
		missing := it.live == nil || it.live.Terminating || it.live.Marks().Channel != b.Channel
		alike := missing && (it.Kind == c.Kind || it.Name == c.Name)
		if !sameAddon && !alike || b.displaces(ctx, it, c) {
			continue
		}
		if sameAddon {
			return fmt.Sprintf("stays until addon %s is wholly applied: see to %s, at %s", it.Addon.Name, it.ID, it.Position)
		}
		return fmt.Sprintf("stays until %s exists, which may be its replacement", it.ID)
	}
	return ""
}

// displaces reports whether an item waits only for the address of an old Service.
// The other renamed Services of the addon, each waiting for its own, count too.
func (b *brakes) displaces(ctx context.Context, it *item, c pruner.Candidate) bool {
	if c.GroupKind() != manifest.Service || !applier.AddressTaken(it.err) {
		return false
	}
	return slices.ContainsFunc(b.unsettled, func(other *item) bool {
		return applier.AddressTaken(other.err) && applier.Displaces(ctx, b.cache.Connection, other.Object, c.ID)
	})
}

// massReason returns why so many deletes at once are held, or "".
func (p *pass) massReason(count, size int) string {
	if p.AllowMassPrune || count <= massFloor || count*100 <= size*p.PruneLimit {
		return ""
	}
	return fmt.Sprintf("is one of %d of the channel's %d objects that would go, which is more than %d%%: check the source", count, size, p.PruneLimit)
}
