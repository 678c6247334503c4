package applier

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/pkg/cluster"
)

// attempt carries out one Request. Read run for the order of the steps.
type attempt struct {
	Request
	target  target
	body    body
	yields  yieldRules
	removal removal
	// lastApplied is kubectl's last manifest of an object that is being adopted.
	lastApplied map[string]any
	// recreated is set once the old object has been deleted.
	recreated bool
}

func newAttempt(client *cluster.Client, request Request) *attempt {
	return &attempt{
		Request: request,
		target:  target{client: client, resource: request.Resource, id: request.Object.ID, wholeReplies: request.Adopting},
	}
}

// prepare works out what to send. It comes after prepareAdoption, which may add a mark to the object.
func (a *attempt) prepare() {
	a.body = newBody(a.Request)
	a.yields = yieldRules{object: a.Object, replicas: toController, changedBundles: a.body.changedBundles}
}

// trial returns a copy of the attempt that makes only dry runs.
func (a *attempt) trial() *attempt {
	trial := *a
	trial.target.dryRun = true
	return &trial
}

// remedy examines why the server has refused an apply to an existing object. It reports whether it has
// removed the cause.
type remedy func(ctx context.Context, refusal error) (bool, error)

// run returns the object as the server has stored it. A dry run returns nil if the server cannot tell the result.
func (a *attempt) run(ctx context.Context) (metav1.Object, error) {
	if a.Live == nil {
		return a.body.sendWithoutRefusedNulls(ctx, a.create)
	}
	if a.CreateOnly {
		return a.patchMarks(ctx)
	}
	if err := a.takeOver(ctx); err != nil {
		return nil, err
	}
	if err := a.decideReplicas(ctx); err != nil {
		return nil, err
	}
	if err := a.arrangeOwnership(ctx); err != nil {
		return nil, err
	}
	stored, err := a.body.sendWithoutRefusedNulls(ctx, a.applyChecked)
	for _, remedy := range []remedy{a.target.repairVersions, a.acceptRewrites, a.clearObstacles, a.recreate} {
		if err == nil {
			break
		}
		helped, failure := remedy(ctx, err)
		switch {
		case failure != nil:
			return nil, failure
		case helped && a.target.dryRun && a.body.rewritten == nil:
			// The dry run has not stored the remedy's change, so the server would refuse the apply again.
			return nil, nil
		case helped:
			stored, err = a.body.sendWithoutRefusedNulls(ctx, a.applyYielding)
		}
	}
	return stored, err
}

func (a *attempt) create(ctx context.Context) (metav1.Object, error) {
	encoded, err := a.body.encoded()
	if err != nil {
		return nil, err
	}
	return a.target.apply(ctx, encoded, true)
}
