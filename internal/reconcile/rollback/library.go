package rollback

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/internal/record"
)

// Library is the kept contents of all addons of a channel. It is safe for concurrent use.
type Library struct {
	env *env.Env

	// adding is held for reading from before a content is stored until the draft of the record names that content.
	// So no sweep takes a new content for an unused one.
	adding sync.RWMutex

	mu sync.Mutex
	// loaded holds, by digest, the contents that have been read, and the contents that could not be stored.
	loaded map[string]*kept.Content
	// stored are the digests of the contents that the cluster may have.
	stored sets.Set[string]
}

// NewLibrary returns a library, and makes no request.
func NewLibrary(e *env.Env) *Library {
	return &Library{env: e, loaded: map[string]*kept.Content{}, stored: sets.New[string]()}
}

// put stores a content, and calls enter with its name. It calls enter even if the content cannot be stored.
func (l *Library) put(ctx context.Context, content *kept.Content, id, revision string, enter func(record.Kept)) error {
	l.adding.RLock()
	defer l.adding.RUnlock()
	packed := kept.Pack(content, id, revision)
	err := l.env.Writer.Keep(ctx, packed)
	l.mu.Lock()
	l.stored.Insert(packed.Digest)
	if err != nil {
		l.loaded[packed.Digest] = content
	}
	l.mu.Unlock()
	enter(packed.Kept)
	return err
}

// get returns a content from memory, or else from the cluster.
func (l *Library) get(ctx context.Context, name record.Kept) (*kept.Content, error) {
	l.mu.Lock()
	content := l.loaded[name.Digest]
	l.mu.Unlock()
	if content != nil {
		return content, nil
	}
	content, err := l.read(ctx, name)
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.loaded[name.Digest] = content
	}
	return content, err
}

// read returns a content as the cluster has it.
func (l *Library) read(ctx context.Context, name record.Kept) (*kept.Content, error) {
	return kept.Store{Record: l.env.Store}.Get(ctx, name)
}

// NoteRecord tells the library of the contents that a record names.
func (l *Library) NoteRecord(state *record.State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.Copy(l.stored, kept.Digests(state))
}

// Sweep deletes the contents that neither the draft nor the stored record names. It makes no request unless it knows
// of such a content, or search is set: a crash may have left a content that no record has ever named.
func (l *Library) Sweep(ctx context.Context, draft *record.Draft, search bool) {
	if !l.env.Writes() || !l.adding.TryLock() {
		return
	}
	defer l.adding.Unlock()
	inUse := kept.Digests(draft.State()).Union(kept.Digests(l.env.Store.Saved()))
	l.mu.Lock()
	due := !inUse.IsSuperset(l.stored) || search && len(inUse) > 0
	l.mu.Unlock()
	if !due || draft.Replaced() {
		return
	}
	if err := l.env.Writer.DropKept(ctx, inUse); err != nil {
		klog.FromContext(ctx).V(1).Info("Cannot remove kept objects; the next pass will", "err", err)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stored = inUse
	maps.DeleteFunc(l.loaded, func(digest string, _ *kept.Content) bool { return !inUse.Has(digest) })
}

func describeLost(content record.Kept) string {
	return fmt.Sprintf("the Secrets that keep its objects of revision %.12s are %v", content.Revision, kept.ErrLost)
}
