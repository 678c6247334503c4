// Package applier applies one object with server-side apply. It also handles what would stop a plain apply: the
// fields of earlier appliers, the fields of other managers, and immutable fields.
package applier

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// ErrNotYet means that the object cannot be applied now, and that a later attempt will succeed without help.
var ErrNotYet = errors.New("not applied yet")

// Request describes the object to apply.
type Request struct {
	// Object is the manifest, with channeld's marks already on it.
	Object   *manifest.Object
	Resource cluster.Resource
	// Live summarizes the object in the cluster. It is nil if the object does not exist.
	Live *live.Object
	// CreateOnly means that only the marks of an existing object are updated.
	CreateOnly bool
	// Adopting is set if the live object has never belonged to this channel.
	Adopting bool
	// Loss says what data would be lost if the object were deleted. See pruner.Pruner.Loss.
	Loss func(context.Context, *cluster.Object) string
	// IsLeftover reports whether an object belongs to the channel and is no longer declared.
	IsLeftover func(*cluster.Object) bool
	// MayDelete is called before the object is deleted in order to be created again. An error stops the delete.
	MayDelete func(context.Context) error
}

// Reply summarizes the object that the server has returned for an apply.
type Reply struct {
	*live.Object
	// Recreated is set once the old object has been deleted, even if Apply then fails.
	Recreated bool
	// Changed names the fields that an adoption has changed.
	Changed []string
}

// Apply makes the live object match its manifest. Its errors never quote a value of a Secret.
func Apply(ctx context.Context, client *cluster.Client, request Request) (Reply, error) {
	a := newAttempt(client, request)
	reply, err := a.apply(withSubject(ctx, request.Object))
	reply.Recreated = a.recreated
	return reply, cluster.Explain(request.Object.ID, request.Object.Annotations, err)
}

func (a *attempt) apply(ctx context.Context) (reply Reply, err error) {
	var before *unstructured.Unstructured
	if a.Adopting {
		before, err = a.prepareAdoption(ctx, true)
		if err != nil {
			return Reply{}, err
		}
	}
	a.prepare()
	whole, err := a.run(ctx)
	if err != nil {
		return Reply{}, err
	}
	reply = Reply{Object: live.Summarize(a.Resource.Kind, whole), Changed: a.changedByAdoption(before, whole)}
	return reply, checkReply(a.Object, reply.Object)
}

// checkReply returns an error if the server has accepted an apply, but the apply has not had its effect.
func checkReply(sent *manifest.Object, stored *live.Object) error {
	if stored.Terminating {
		return fmt.Errorf("%w: it is being deleted", ErrNotYet)
	}
	asked := &cluster.Object{ID: sent.ID, Labels: sent.Labels, Annotations: sent.Annotations}
	if stored.Marks() != asked.Marks() {
		return errors.New("admission removes or rewrites its channeld.io labels or annotations, " +
			"without which it can be neither watched nor pruned: have the webhook or policy leave them")
	}
	return nil
}
