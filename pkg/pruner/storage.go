package pruner

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// storesData holds volumes and claims: no manifest can bring their data back.
func storesData(_ context.Context, _ *inquiry, object *cluster.Object) (string, error) {
	if kind := object.GroupKind(); kind == manifest.PersistentVolume || kind == manifest.PersistentVolumeClaim {
		return "may hold data", nil
	}
	return "", nil
}

// ownsClaim holds an object whose deletion would let the garbage collector take
// a claim, unless that claim may go.
func ownsClaim(ctx context.Context, q *inquiry, object *cluster.Object) (string, error) {
	owned, err := q.claimOwners.get(struct{}{}, func() (map[types.UID][]*cluster.Object, error) { return q.traceClaims(ctx) })
	if err != nil {
		return "", err
	}
	var claims []manifest.ID
	for _, claim := range owned[object.UID] {
		if !q.going.Has(claim.UID) && claim.Annotations[manifest.PruneAnnotation] != manifest.PruneAllow {
			claims = append(claims, claim.ID)
		}
	}
	if len(claims) == 0 {
		return "", nil
	}
	return "owns " + some(claims), nil
}

// traceClaims maps the UID of everything that owns a claim, directly or not, to
// those claims.
func (q *inquiry) traceClaims(ctx context.Context) (map[types.UID][]*cluster.Object, error) {
	namespaces := sets.New[string]()
	for _, verdict := range withDecision(q.verdicts, Doomed) {
		namespaces.Insert(verdict.Namespace)
	}
	if namespaces.Has("") {
		namespaces.Clear() // an object outside namespaces can own claims in any
	}
	claims, err := listIn(ctx, q.Lister, cluster.Query{Kind: manifest.PersistentVolumeClaim}, sets.List(namespaces))
	if err != nil {
		return nil, err
	}
	owned := map[types.UID][]*cluster.Object{}
	for _, claim := range claims {
		if claim.Terminating || len(namespaces) > 0 && !namespaces.Has(claim.Namespace) {
			continue
		}
		owners := sets.New[types.UID]()
		if err := q.collectOwners(ctx, claim, owners); err != nil {
			return nil, err
		}
		for uid := range owners {
			owned[uid] = append(owned[uid], claim)
		}
	}
	return owned, nil
}

func (q *inquiry) collectOwners(ctx context.Context, object *cluster.Object, owners sets.Set[types.UID]) error {
	for _, ref := range object.Owners {
		if owners.Has(ref.UID) {
			continue
		}
		owners.Insert(ref.UID)
		owner, err := q.owner(ctx, object, ref)
		if owner != nil {
			err = q.collectOwners(ctx, owner, owners)
		}
		if err != nil && !errors.Is(err, cluster.ErrNotServed) {
			return err
		}
	}
	return nil
}
