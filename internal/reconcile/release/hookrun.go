package release

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/diff"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// hookRun is one attempt at a phase. It runs in a goroutine of its own, and shares nothing with the addon's worker.
//
// A Job is created without its ttlSecondsAfterFinished, and gets that once the record says how the Job has ended. So
// no Job vanishes unseen, whether or not channeld is running.
type hookRun struct {
	turn  *env.Turn
	phase Phase
	// tell sends news to the manager.
	tell func(news)
}

func (r *hookRun) execute(ctx context.Context) {
	var steps hookSteps = r
	if !r.turn.Writes() {
		steps = hookPreview{r}
	}
	run, stoppedAt, err := r.phase.Run, r.phase.Hooks[0].ID, r.prepare(ctx)
	if err == nil {
		run, stoppedAt, err = runPhase(ctx, r.phase, steps)
	}
	end := news{run: &run, progress: &progress{phase: r.phase.ID(), current: stoppedAt}, ended: true}
	if ctx.Err() != nil {
		end.progress = nil // The error of a runner that has been stopped says nothing about its hooks.
	} else if err != nil {
		end.progress.failure = new(env.FailureOf(err))
	}
	r.tell(end)
}

// prepare makes sure that the stored record knows of the run, and that the release's Namespace exists.
func (r *hookRun) prepare(ctx context.Context) error {
	if err := r.turn.SaveRecord(ctx); err != nil {
		return err
	}
	outcome, err := EnsureNamespace(ctx, r.turn, r.phase.Hooks[0])
	if outcome.Action == result.Created {
		r.tell(news{change: &outcome})
	}
	return err
}

func (r *hookRun) save(ctx context.Context, run record.Run) error {
	entered := make(chan struct{})
	r.tell(news{run: &run, entered: entered})
	select {
	case <-entered:
		return r.turn.SaveRecord(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// waiting tells the manager which hook the phase has come to, and what that hook waits for.
func (r *hookRun) waiting(hook *plan.Object, note string) {
	r.tell(news{progress: &progress{phase: r.phase.ID(), current: hook.ID, note: note}})
}

func (r *hookRun) outcome(hook *plan.Object, action result.Action) *result.Outcome {
	reason := fmt.Sprintf("as a %s hook", r.phase.Event)
	if action == result.Deleted {
		reason = "by its delete policy as a hook"
	}
	return &result.Outcome{Addon: hook.Addon.Name, Object: hook.ID, Place: hook.Position, Action: action, Reason: reason}
}

// guards returns a pruner that takes the release's hooks for undeclared, so that it may delete them.
func (r *hookRun) guards() *pruner.Pruner {
	p := r.turn.Guards(r.turn.Latest().Desired)
	p.Declared = maps.Clone(p.Declared)
	for _, hook := range r.phase.Release.Hooks {
		if declared := p.Declared[hook.ID]; declared != nil && declared.Hook != nil {
			delete(p.Declared, hook.ID)
		}
	}
	return p
}

// hookPreview tells of the hooks as if they all succeeded.
type hookPreview struct{ run *hookRun }

func (p hookPreview) runOne(_ context.Context, hook *plan.Object) (failure string, err error) {
	outcome := p.run.outcome(hook, result.Created)
	outcome.Diff, err = diff.Unified(hook.Object, nil, hook.Unstructured())
	p.run.tell(news{change: outcome})
	return "", err
}

func (hookPreview) save(context.Context, record.Run) error { return nil }

func (hookPreview) cleanUp(context.Context, []*plan.Object, *plan.Object) error { return nil }

func hasPolicy(hook *plan.Object, policy manifest.DeletePolicy) bool {
	return slices.Contains(hook.Hook.Policies, policy)
}
