package write

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/pkg/manifest"
)

const (
	// servingTimeout bounds the wait for a new kind. With several API servers, a CRD takes five seconds.
	servingTimeout = 15 * time.Second
	servingPoll    = 25 * time.Millisecond
)

// kindWaiter waits for new kinds on behalf of all addons, which share its requests to discovery.
type kindWaiter struct {
	waits parallel.Background[schema.GroupKind, struct{}]

	mu sync.Mutex
	// discovered is when discovery last answered.
	discovered time.Time
}

// await calls then once a CRD is in effect, or when that has taken too long. Callers that overlap share one call.
func (k *kindWaiter) await(ctx context.Context, connection *live.Connection, definition *manifest.Object, then func()) {
	k.waits.Do(ctx, definition.Defines.GroupKind, func() struct{} {
		// If the kind never comes, the applies of its objects fail, and their errors say more than this one.
		_ = wait.PollUntilContextTimeout(ctx, servingPoll, servingTimeout, true, func(ctx context.Context) (bool, error) {
			return k.isInEffect(ctx, connection, definition), nil
		})
		then()
		return struct{}{}
	})
}

func (k *kindWaiter) isInEffect(ctx context.Context, connection *live.Connection, definition *manifest.Object) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	catalog, err := connection.Catalog(ctx)
	if err == nil && !plan.InEffect(catalog, definition) && time.Since(k.discovered) >= servingPoll {
		catalog, err = connection.Refresh(ctx)
		k.discovered = time.Now()
	}
	return err == nil && plan.InEffect(catalog, definition)
}
