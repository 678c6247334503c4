package env

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
)

// Turn is one run of one addon's worker. The whole turn works from one snapshot.
type Turn struct {
	*Env
	*Snapshot
	Label string
	// Retry is set if the turn tries again what has failed.
	Retry bool
	// Wake asks for another turn. Work that goes on in the background calls it when it has news for the worker.
	Wake func()
	// RequestRemains is set by Withdraw if a request could not be removed. The addon then needs another turn.
	RequestRemains bool
}

// Addon returns the addon as it is desired, or nil if it has left the source.
func (t *Turn) Addon() *plan.Addon { return t.Desired.Addons[t.Label] }

// Frozen reports whether the addon's live objects are to be left as they are.
func (t *Turn) Frozen() bool { return t.Desired.Frozen(t.Label, t.Controls(), time.Now()) }

// SaveRecord writes the draft of the record.
func (t *Turn) SaveRecord(ctx context.Context) error { return t.Writer.SaveRecord(ctx, t.Record, nil) }

// Withdraw removes a request that the worker has carried out. The record is saved first, so that nobody sees the
// request gone and its effect missing.
func (t *Turn) Withdraw(ctx context.Context, control record.Control, value string) {
	err := t.SaveRecord(ctx)
	if err == nil {
		err = t.Writer.WithdrawControl(ctx, control.For(t.Label), value)
	}
	if err != nil {
		t.RequestRemains = true
		klog.FromContext(ctx).V(1).Info("Cannot remove a request; the next pass will", "control", control, "err", err)
	}
}

// ApplyRequest returns the request for a step. mayDelete is asked before the object is deleted to be created again.
func (t *Turn) ApplyRequest(step plan.Step, mayDelete func(context.Context) error) applier.Request {
	marks := step.Marks()
	return applier.Request{
		Object:     step.Object.Marked(marks),
		Live:       step.Live,
		CreateOnly: marks.CreateOnly(),
		Adopting:   step.Intent == plan.Adopt,
		Loss: func(ctx context.Context, old *cluster.Object) string {
			return t.Guards(t.Latest().Desired).Loss(ctx, old)
		},
		IsLeftover: func(object *cluster.Object) bool {
			return t.Cache.OwnObject(object.ID) != nil && t.Latest().Desired.Manifests[object.ID] == nil
		},
		MayDelete: mayDelete,
	}
}

// FailureOf describes the error of an apply for the plans that follow.
func FailureOf(err error) plan.Failure {
	if errors.Is(err, applier.ErrNotYet) {
		return plan.Failure{Reason: "is " + err.Error(), Blocker: plan.NeedsDeletion}
	}
	return plan.Failure{
		Reason:       err.Error(),
		Blocker:      plan.BlockerOf(err),
		AddressTaken: applier.AddressTaken(err),
		NoNamespace:  apierrors.IsNotFound(err),
	}
}
