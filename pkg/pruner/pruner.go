// Package pruner deletes the live objects that a set of manifests no longer declares, unless something would be
// lost or broken. Its guards ask four questions about each object:
//
//  1. Does the object belong to the caller alone? See ours.go and never.go.
//  2. What else would be deleted with it? See contents.go and dependents.go.
//  3. Does anything still use it? See needed.go, claims.go and operator.go.
//  4. Could all of that be checked? If not, the object is held. See review.go and reader.go.
//
// [Prune] does everything in one call. A program that wants to decide something between the steps calls
// [Pruner.Find], [Pruner.Judge] and [Pruner.Delete] itself.
package pruner

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Lister reads a cluster for the pruner. [cluster.Client] implements it.
type Lister interface {
	Catalog(ctx context.Context) (*cluster.Catalog, error)
	CompleteCatalog(ctx context.Context) (*cluster.Catalog, error)
	Locate(ctx context.Context, kind schema.GroupKind) (cluster.Resource, error)
	Get(ctx context.Context, id manifest.ID) (*cluster.Object, error)
	List(ctx context.Context, query cluster.Query) ([]*cluster.Object, error)
	Visit(ctx context.Context, query cluster.Query, visit func(metav1.Object) error) (string, error)
}

// Pruner prunes on behalf of one channel. Do not change it once it is in use.
type Pruner struct {
	Lister Lister
	// Channel and StateNamespace are the values of channeld.io/channel and channeld.io/state-namespace on the
	// caller's own objects, if the caller marks its objects. Objects of any other channel are never deleted.
	Channel, StateNamespace string
	// Declared holds every manifest, by the ID that the cluster gives its object.
	Declared map[manifest.ID]*manifest.Object
	// Live holds the live objects that are declared or that have the channel's marks. Each of them that is not a
	// candidate stays, and the objects that it needs stay too.
	Live []*cluster.Object
	// Causes holds the Cause of earlier verdicts, by the UID of the held object. It is optional, and only tells a
	// guard what to check first.
	Causes map[types.UID]manifest.ID

	indexOnce sync.Once
	byUID     map[types.UID]*cluster.Object
}

// own returns the object of Live with a UID, or nil.
func (p *Pruner) own(uid types.UID) *cluster.Object {
	p.indexOnce.Do(func() {
		p.byUID = make(map[types.UID]*cluster.Object, len(p.Live))
		for _, object := range p.Live {
			if p.byUID[object.UID] == nil || p.Declared[object.ID] != nil {
				p.byUID[object.UID] = object
			}
		}
	})
	return p.byUID[uid]
}

// declares reports whether an object is declared, even if it has been read through another API group.
func (p *Pruner) declares(object *cluster.Object) bool {
	if p.Declared[object.ID] != nil {
		return true
	}
	same := p.own(object.UID)
	return same != nil && p.Declared[same.ID] != nil
}
