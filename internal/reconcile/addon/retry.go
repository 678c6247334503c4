package addon

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/health"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/write"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// retryRequest returns the value of a `channeld retry` that has yet to be carried out, or "".
func (t *turn) retryRequest() string {
	if request := t.Controls().Retries[t.Label]; request != t.worker.retried {
		return request
	}
	return ""
}

// carryOutRetry removes the addon's failed Jobs and all memory of its failures, so that the plan which follows starts
// them again. Each request is carried out once, also if it cannot be removed at once.
func (t *turn) carryOutRetry(ctx context.Context) {
	controls := t.Controls()
	request := controls.Retries[t.Label]
	_, suspended := controls.Suspended(t.Label, time.Now())
	// A frozen addon has nothing to retry, unless it is broken for lack of its generated values.
	regenerates := strings.HasPrefix(request, record.RegeneratePrefix)
	// A rollback ends first, in the next turn.
	isBack := t.Record.State().RollbackOf(t.Label).IsBack() && request != t.worker.retried
	if request == "" {
		t.worker.retried = ""
	}
	if request == "" || suspended || t.Frozen() && !regenerates || isBack {
		return
	}
	if request != t.worker.retried {
		if regenerates && !t.regenerate(ctx) {
			return
		}
		if !t.Frozen() {
			t.forgetFailures(t.deleteFailedJobs(ctx))
		}
		t.worker.retried = request
	}
	t.Withdraw(ctx, record.Retry, request)
}

// regenerate has the addon's charts generate their values anew, and reports whether that has worked.
func (t *turn) regenerate(ctx context.Context) bool {
	var err error
	if addon := t.Addon(); addon != nil {
		for _, release := range addon.Addon.Releases {
			err = errors.Join(err, t.Rendering.Redraw(ctx, release.Key))
		}
	}
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot draw an addon's values again; the next pass will try", "addon", t.Label)
		return false
	}
	t.report.Reload.Now = true
	return true
}

func (t *turn) deleteFailedJobs(ctx context.Context) sets.Set[manifest.ID] {
	deletion := write.Deletion{Pruner: t.Guards(t.Desired)}
	for _, object := range t.Desired.ObjectsOf([]string{t.Label}) {
		if object.GroupKind() != manifest.Job || object.Hook != nil || t.Cache.OwnObject(object.ID) == nil {
			continue
		}
		// The cache may hold only the Job's metadata.
		whole, err := t.Connection.GetWhole(ctx, object.ID)
		if err != nil || !health.Of(whole).Failed {
			continue
		}
		job := cluster.Describe(manifest.Job, whole)
		isMarked := pruner.KeepMarker(job) != "" || job.Marker(manifest.IgnoreMarkers) != ""
		if !isMarked && deletion.Pruner.Loss(ctx, job) == "" {
			verdict := pruner.Verdict{Candidate: pruner.Candidate{Object: job}, Decision: pruner.Deletable}
			deletion.Verdicts = append(deletion.Verdicts, verdict)
		}
	}
	deleted := sets.New[manifest.ID]()
	for _, v := range t.Writer.Delete(ctx, deletion) {
		if v.Decision == pruner.Deleted {
			deleted.Insert(v.ID)
		}
	}
	return deleted
}

func (t *turn) forgetFailures(deletedJobs sets.Set[manifest.ID]) {
	memory, recorded := t.worker.objects.memory, t.Record.State().Jobs
	forgotten := map[string]record.Job{}
	for _, object := range t.Desired.ObjectsOf([]string{t.Label}) {
		history := memory[object.ID]
		history.Failure, history.Repairs = nil, nil
		hasFailed := history.JobFailure != "" || recorded[object.Key()].Failure != ""
		if deletedJobs.Has(object.ID) || hasFailed && t.Cache.Object(object.ID) == nil {
			history, forgotten[object.Key()] = plan.History{Write: history.Write}, record.Job{}
		}
		memory[object.ID] = history
	}
	t.Record.Edit(func(state *record.State) {
		state.SetJobs(forgotten)
		// Somebody who waits for the retry must not take the old failure for its result.
		state.EditAddon(t.Label, func(entry *record.Addon) { entry.Stale = true })
	})
	t.worker.releases.Retry(t.Turn)
}
