package applier

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/internal/reconcile/applier/nulls"
)

func (a *attempt) withoutRefusedNulls(ctx context.Context, apply func(context.Context) (metav1.Object, error)) (metav1.Object, error) {
	for {
		whole, err := apply(ctx)
		if err == nil {
			return whole, nil
		}
		desired := a.manifest()
		if !nulls.DropRefused(desired.Object, err) {
			return whole, err
		}
		a.desired = desired
	}
}
