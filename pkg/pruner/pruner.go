// Package pruner deletes the live objects that a set of manifests no longer
// declares, unless a guard speaks against it.
//
// [Prune] does it in one call. A program that wants a say in between chains
// [Pruner.Find], [Pruner.Judge] and [Pruner.Delete] itself.
package pruner

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Lister is how the pruner sees a cluster. [cluster.Client] is one.
type Lister interface {
	Catalog(ctx context.Context) (*cluster.Catalog, error)
	Forget()
	Get(ctx context.Context, id manifest.ID) (*cluster.Object, error)
	List(ctx context.Context, query cluster.Query) ([]*cluster.Object, error)
	Visit(ctx context.Context, query cluster.Query, visit func(metav1.Object) error) (string, error)
}

// Pruner prunes on behalf of one channel.
type Pruner struct {
	Lister Lister
	// Channel is the value of the channeld.io/channel label on the caller's own
	// objects, if it marks them. Objects of any other channel are never deleted.
	Channel string
	// Declared holds every object that any manifest declares, with the
	// namespace that the cluster gives it.
	Declared sets.Set[manifest.ID]
	// DeclaredUIDs holds the UIDs of declared objects, which protect an object
	// that is also served under another API group.
	DeclaredUIDs sets.Set[types.UID]
}

func (p *Pruner) declares(object *cluster.Object) bool {
	return p.Declared.Has(object.ID) || p.DeclaredUIDs.Has(object.UID)
}

// Candidate is a live object that a rule covers and no manifest declares.
type Candidate struct {
	*cluster.Object
	// Rule is the first that covered the object.
	Rule Rule
}

// Decision is what becomes of a candidate.
type Decision string

// The decisions of Judge. Delete turns each Doomed into one of those below, or
// into another of these if the object has changed meanwhile.
const (
	// Doomed means that no guard speaks against deleting the object.
	Doomed Decision = "doomed"
	// Kept means that the object is never deleted.
	Kept Decision = "kept"
	// Held means that it stays until the cause goes or it is marked
	// channeld.io/prune: allow.
	Held Decision = "held"
	// Terminating means that it was deleted before and is not gone yet.
	Terminating Decision = "terminating"
)

// The decisions of Delete.
const (
	// Deleted means that the server accepted the delete, or had no such object.
	Deleted Decision = "deleted"
	// Deferred means that the object waits for a custom resource, whose
	// operator it may be, to finish terminating. Prune again later.
	Deferred Decision = "deferred"
	// Failed means that the delete did; Verdict.Err says why.
	Failed Decision = "failed"
)

// Verdict is the decision on one candidate, with a reason in words.
type Verdict struct {
	Candidate
	Decision Decision
	Reason   string
	Err      error
}
