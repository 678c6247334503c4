package pruner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// A holdGuard returns why an object stays for now, or "". An error holds the
// object too: a guard that cannot tell says no.
type holdGuard func(context.Context, *inquiry, *cluster.Object) (string, error)

var (
	lossGuards = []holdGuard{storesData, occupiedNamespace, instantiatedCRD, ownsClaim}
	holdGuards = slices.Concat(lossGuards, []holdGuard{usedByPod})
)

// inquiry is one sitting of the guards. It asks the cluster each question once.
type inquiry struct {
	*Pruner
	verdicts []Verdict
	// going changes only between rounds of guards.
	going sets.Set[types.UID]
	// namespaces counts the Namespaces that are judged.
	namespaces int

	catalog     memo[struct{}, *cluster.Catalog]
	objects     memo[manifest.ID, *cluster.Object]
	lists       memo[cluster.Query, []*cluster.Object]
	podUses     memo[string, map[manifest.ID][]*cluster.Object]
	claimOwners memo[struct{}, map[types.UID][]*cluster.Object]
}

func newInquiry(p *Pruner, verdicts []Verdict) *inquiry {
	q := &inquiry{Pruner: p, verdicts: verdicts, going: leaving(verdicts)}
	for _, verdict := range withDecision(verdicts, Doomed) {
		if verdict.GroupKind() == manifest.Namespace {
			q.namespaces++
		}
	}
	return q
}

// freshCatalog asks discovery again: a kind installed since the last look could
// have objects that would go unseen.
func (q *inquiry) freshCatalog(ctx context.Context) (*cluster.Catalog, error) {
	return q.catalog.get(struct{}{}, func() (*cluster.Catalog, error) {
		q.Lister.Forget()
		return q.Lister.Catalog(ctx)
	})
}

// fewObjects is how many objects of a kind are cheaper to list at once than
// namespace by namespace.
const fewObjects = 100

var errManyObjects = errors.New("too many objects to list at once")

// list answers for several namespaces from one list where the cluster has few
// objects of the kind, as it has of most.
func (q *inquiry) list(ctx context.Context, query cluster.Query) ([]*cluster.Object, error) {
	if query.Namespace != "" && q.namespaces > 1 {
		whole := cluster.Query{Kind: query.Kind, PageSize: fewObjects + 1}
		if all, err := q.lists.get(whole, func() (all []*cluster.Object, err error) {
			_, err = q.Lister.Visit(ctx, whole, func(live metav1.Object) error {
				if all = append(all, cluster.Describe(query.Kind, live)); len(all) > fewObjects {
					return errManyObjects
				}
				return nil
			})
			return all, err
		}); err == nil {
			return slices.DeleteFunc(slices.Clone(all), func(o *cluster.Object) bool { return o.Namespace != query.Namespace }), nil
		}
	}
	return q.lists.get(query, func() ([]*cluster.Object, error) { return q.Lister.List(ctx, query) })
}

// owner returns the object that a reference names, or nil if it is gone.
func (q *inquiry) owner(ctx context.Context, owned *cluster.Object, ref metav1.OwnerReference) (*cluster.Object, error) {
	id := manifest.NewID(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind(), owned.Namespace, ref.Name)
	owner, err := q.objects.get(id, func() (*cluster.Object, error) { return q.Lister.Get(ctx, id) })
	if owner == nil || owner.UID != ref.UID {
		return nil, err
	}
	return owner, nil
}

// maxOwners bounds a walk up owner references, which can form a cycle.
const maxOwners = 16

// collected reports whether the object goes in this prune, or the garbage
// collector takes it because all its owners do or are gone.
func (q *inquiry) collected(ctx context.Context, object *cluster.Object, depth int) (bool, error) {
	if q.going.Has(object.UID) {
		return true, nil
	}
	if len(object.Owners) == 0 || depth > maxOwners {
		return false, nil
	}
	for _, ref := range object.Owners {
		if q.going.Has(ref.UID) {
			continue
		}
		owner, err := q.owner(ctx, object, ref)
		if errors.Is(err, cluster.ErrNotServed) {
			return false, nil // the collector leaves what it cannot trace
		} else if err != nil {
			return false, err
		}
		if owner != nil {
			if goes, err := q.collected(ctx, owner, depth+1); !goes {
				return false, err
			}
		}
	}
	return true, nil
}

// some names the first of the objects and counts the rest.
func some(ids []manifest.ID) string {
	first := ids[0]
	for _, id := range ids {
		if id.Compare(first) < 0 {
			first = id
		}
	}
	if len(ids) == 1 {
		return first.String()
	}
	return fmt.Sprintf("%s and %d more", first, len(ids)-1)
}

// memo computes each key's value once, also under concurrent calls.
type memo[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]func() (V, error)
}

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	m.mu.Lock()
	if m.values == nil {
		m.values = map[K]func() (V, error){}
	}
	if m.values[key] == nil {
		m.values[key] = sync.OnceValues(compute)
	}
	value := m.values[key]
	m.mu.Unlock()
	return value()
}
