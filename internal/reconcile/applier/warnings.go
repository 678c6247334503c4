package applier

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

type subjectKey struct{}

func withSubject(ctx context.Context, object *manifest.Object) context.Context {
	return context.WithValue(ctx, subjectKey{}, object)
}

// maxWarnings is how many warnings are remembered. When there are more, Warnings forgets them all.
const maxWarnings = 10_000

// Warnings is a client-go warning handler. It logs each warning about an apply once, with the name of the object.
// It drops the warnings about reads, which only repeat them.
type Warnings struct {
	mu   sync.Mutex
	seen sets.Set[string]
}

// HandleWarningHeaderWithContext implements rest.WarningHandlerWithContext.
func (w *Warnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	object, applying := ctx.Value(subjectKey{}).(*manifest.Object)
	if !applying {
		return
	}
	if cluster.IsSensitive(object.ID, object.Annotations) {
		text = "a warning that may quote a value: see it with kubectl apply --dry-run=server"
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen == nil || len(w.seen) >= maxWarnings {
		w.seen = sets.New[string]()
	}
	if key := object.Key() + text; !w.seen.Has(key) {
		w.seen.Insert(key)
		klog.FromContext(ctx).Info("The API server warns", "object", object.String(), "warning", text)
	}
}
