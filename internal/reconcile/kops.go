package reconcile

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/kops"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// unsettled returns the labels of the addons that are not wholly applied.
func (p *pass) unsettled() sets.Set[string] {
	labels := p.troubled.Clone()
	for _, it := range p.items {
		if it.wanting() {
			labels.Insert(it.Addon.Label)
		}
	}
	return labels
}

// settleKOps follows up each entry of a channel file that has been applied anew.
func (p *pass) settleKOps(ctx context.Context) {
	unsettled := p.unsettled()
	namespaces := map[string]func() (*cluster.Object, error){}
	for _, addon := range p.channel.Addons {
		if addon.KOps == nil || p.frozen(addon.Label) || unsettled.Has(addon.Label) {
			continue
		}
		recorded, name := p.state.Addons[addon.Label], addon.KOps.Namespace
		entry := manifest.Hash(addon.Content, name, addon.KOps.ID, addon.KOps.ManifestHash)[:16]
		if recorded.KOps == entry {
			continue
		}
		if namespaces[name] == nil {
			namespaces[name] = sync.OnceValues(func() (*cluster.Object, error) {
				return p.cache.Get(ctx, manifest.NewID(manifest.Namespace, "", name))
			})
		}
		namespace, err := namespaces[name]()
		// An account that may not read Namespaces has not taken over from kOps.
		if err == nil || apierrors.IsForbidden(err) {
			err = kops.Settle(ctx, p.cache.Client, kops.Installed{Addon: addon, Previous: recorded.Content, Namespace: namespace})
		}
		if err != nil {
			p.trouble(addon.Label, err)
			continue
		}
		recorded.KOps = entry
	}
}

// trouble fails an addon for something that is no one object's, and has it retried.
func (p *pass) trouble(label string, err error) {
	p.troubled.Insert(label)
	p.fail(label, err)
	p.result.wakeAt(p.now.Add(longestRetry))
}
