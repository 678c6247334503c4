package reconcile

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/internal/record"
)

// contents are the kept contents of a channel's addons.
type contents struct {
	store  kept.Store
	memory *memory

	// adding is held for reading from before a content is stored until the record in
	// memory names it, so that no sweep takes it for unused.
	adding sync.RWMutex
	// loaded holds, by digest, those that have been read or could not be stored.
	loaded sync.Map
}

// put stores a content, and calls enter with its name also if that fails.
func (c *contents) put(ctx context.Context, content *rollback.Content, id, revision string, enter func(record.Kept)) error {
	c.adding.RLock()
	defer c.adding.RUnlock()
	packed := kept.Pack(content, id, revision)
	err := c.store.Put(ctx, packed)
	if err != nil {
		c.loaded.Store(packed.Digest, content)
	}
	enter(packed.Kept)
	return err
}

func (c *contents) get(ctx context.Context, name record.Kept) (*rollback.Content, error) {
	if content, found := c.loaded.Load(name.Digest); found {
		return content.(*rollback.Content), nil
	}
	content, err := c.store.Get(ctx, name)
	if err == nil {
		c.loaded.Store(name.Digest, content)
	}
	return content, err
}

// sweep deletes those that the record, in memory or as it is stored, no longer names.
func (c *contents) sweep(ctx context.Context, full bool) {
	if c.memory.options.Mode != Write || !c.adding.TryLock() {
		return
	}
	defer c.adding.Unlock()
	inUse, due := c.memory.keptInUse(full)
	if !due {
		return
	}
	saved := kept.Digests(c.store.Record.Saved())
	err := c.store.Sweep(ctx, inUse.Union(saved))
	if err != nil {
		klog.FromContext(ctx).V(1).Info("Cannot remove kept objects; the next pass will", "err", err)
	}
	if err != nil || !inUse.IsSuperset(saved) {
		c.memory.noteKeptUnused()
	}
	c.loaded.Range(func(digest, _ any) bool {
		if !inUse.Has(digest.(string)) {
			c.loaded.Delete(digest)
		}
		return true
	})
}

// keptInUse also reports whether a sweep is due. A full pass looks for what a crash has left.
func (m *memory) keptInUse(full bool) (inUse sets.Set[string], due bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.keptUnused && !full {
		return nil, false
	}
	inUse = kept.Digests(&m.now.state)
	due, m.keptUnused = m.keptUnused || len(inUse) > 0, false
	return inUse, due
}

func (m *memory) noteKeptUnused() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.keptUnused = true
}
