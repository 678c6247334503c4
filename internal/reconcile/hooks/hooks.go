// Package hooks runs the hooks of one event of a chart's release, one after the other.
//
// A Job is created without its ttlSecondsAfterFinished, and gets it once the record
// says how it has ended. So none vanishes unseen, whether or not channeld is running.
package hooks

import (
	"context"
	"fmt"
	"slices"
	"time"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/diff"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Run is one go at a phase. After a crash another takes up what it finds.
type Run struct {
	Phase      plan.HookPhase
	Connection *live.Connection
	Cache      *live.Cache
	// Adopt takes objects from other channels, Helm releases and Argo CD applications.
	Adopt bool
	// DiagnoseAfter is how long a Job may take before its Pods are read.
	DiagnoseAfter time.Duration

	// Begin comes before any write.
	Begin func(context.Context) error
	// Pruner returns the guards for the hooks' deletes.
	Pruner func() *pruner.Pruner
	// Changed is told of each write, and Waiting of each wait.
	Changed func(result.Outcome)
	Waiting func(hook manifest.ID, note string)
	// Save writes the run's progress to the record.
	Save func(context.Context, record.Run) error
	// End is called once, with how far the run has come and the hook at which a request has failed.
	End func(run record.Run, hook manifest.ID, err error)
}

// Execute returns when all hooks have succeeded, one has failed, or a request has.
func (r *Run) Execute(ctx context.Context) {
	run, hooks := r.Phase.Run, r.Phase.Hooks
	if err := r.Begin(ctx); err != nil {
		r.End(run, hooks[0].ID, err)
		return
	}
	for i, hook := range hooks {
		// The others are applied again, since a failure may have had them deleted.
		if i < run.Done && hook.RunsToCompletion() {
			continue
		}
		failure, err := r.runOne(ctx, hook)
		if err == nil && hook.RunsToCompletion() {
			run.Done, run.Failure = i+1, record.Shorten(failure, record.LongReason/2)
			if failure != "" {
				run.Done = i
			}
			err = r.Save(ctx, run)
		}
		if err == nil && failure != "" {
			err = r.cleanUp(ctx, hooks[:i], hook)
		}
		if err != nil || failure != "" {
			r.End(run, hook.ID, err)
			return
		}
	}
	if err := r.cleanUp(ctx, hooks, nil); err != nil {
		r.End(run, hooks[len(hooks)-1].ID, err)
		return
	}
	r.End(r.Phase.Finished(), manifest.ID{}, nil)
}

// Preview tells of the hooks as if they had all succeeded.
func (r *Run) Preview(ctx context.Context) {
	err := r.Begin(ctx)
	for _, hook := range r.Phase.Hooks {
		outcome := r.outcome(hook, result.Created)
		if err == nil {
			outcome.Diff, err = diff.Unified(hook.Object, nil, hook.Unstructured())
			r.Changed(outcome)
		}
	}
	if err != nil {
		r.End(r.Phase.Run, r.Phase.Hooks[0].ID, err)
		return
	}
	r.End(r.Phase.Finished(), manifest.ID{}, nil)
}

func (r *Run) outcome(hook *plan.Object, action result.Action) result.Outcome {
	reason := fmt.Sprintf("as a %s hook", r.Phase.Event)
	if action == result.Deleted {
		reason = "by its delete policy as a hook"
	}
	return result.Outcome{Addon: hook.Addon.Name, Object: hook.ID, Place: hook.Position, Action: action, Reason: reason}
}

func hasPolicy(hook *plan.Object, policy manifest.DeletePolicy) bool {
	return slices.Contains(hook.Hook.Policies, policy)
}
