package release

import (
	"context"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// hookSteps are what running a phase takes. A hookRun does them in a cluster, and a hookPreview only tells of them.
type hookSteps interface {
	// runOne returns once a hook has been applied or, if it is a Job or a Pod, has ended. It says how that has failed.
	runOne(ctx context.Context, hook *plan.Object) (failure string, err error)
	// save returns once the stored record has a run.
	save(ctx context.Context, run record.Run) error
	// cleanUp honours the delete policies. failed is nil if every hook has succeeded.
	cleanUp(ctx context.Context, succeeded []*plan.Object, failed *plan.Object) error
}

// runPhase takes a phase's hooks one after the other, until all have succeeded, one has failed, or a request has.
// It returns how far the run has come, and the hook at which it has stopped. After a crash, another call takes up
// the phase where the record says.
func runPhase(ctx context.Context, phase Phase, steps hookSteps) (_ record.Run, stoppedAt manifest.ID, _ error) {
	run, hooks := phase.Run, phase.Hooks
	for i, hook := range hooks {
		// The hooks that are no Jobs or Pods are applied again, because a failure may have had them deleted.
		if i < run.Done && hook.RunsToCompletion() {
			continue
		}
		failure, err := steps.runOne(ctx, hook)
		if err == nil && hook.RunsToCompletion() {
			run.Done, run.Failure = i+1, record.Shorten(failure, record.LongReason/2)
			if failure != "" {
				run.Done = i
			}
			err = steps.save(ctx, run)
		}
		if err == nil && failure != "" {
			err = steps.cleanUp(ctx, hooks[:i], hook)
		}
		if err != nil || failure != "" {
			return run, hook.ID, err
		}
	}
	if err := steps.cleanUp(ctx, hooks, nil); err != nil {
		return run, hooks[len(hooks)-1].ID, err
	}
	return phase.finished(), manifest.ID{}, nil
}
