package write

import (
	"context"

	"channeld.io/channeld/pkg/cluster"
)

// remover is the pruner.Remover of a Cluster.
type remover struct {
	writer *Cluster
	before func(*cluster.Object) error
}

func (r remover) Delete(ctx context.Context, object *cluster.Object) error {
	return r.remove(ctx, object, r.writer.Connection.Delete, r.writer.Cache.Deleted)
}

func (r remover) Release(ctx context.Context, object *cluster.Object) error {
	return r.remove(ctx, object, r.writer.Connection.Release, r.writer.Cache.Released)
}

func (r remover) remove(
	ctx context.Context,
	object *cluster.Object,
	send func(context.Context, *cluster.Object) error,
	tellCache func(*cluster.Object),
) error {
	if r.before != nil {
		if err := r.before(object); err != nil {
			return err
		}
	}
	err := send(ctx, object)
	if err == nil {
		tellCache(object)
	}
	r.writer.Traffic.ended(Written{ID: object.ID}, err)
	return err
}
