// Package addon is the worker that keeps one addon as it is desired.
//
// An addon has one worker, and the channel never gives a worker two turns at once. So the worker owns all that is
// remembered of its addon, and that state needs no lock. A turn reads the present state and keeps no story of how
// that state arose. It does not wait for its applies or its hooks: their answers wake the worker for another turn.
// All that others see of the addon is the Report with which a turn ends.
package addon

import (
	"context"
	"time"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/release"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/internal/reconcile/stages"
	"channeld.io/channeld/pkg/cluster"
)

// pollWhileWriting is how often an addon whose applies are slow gets a turn, to take in the answers so far.
const pollWhileWriting = time.Second

// Worker keeps one addon as it is desired.
type Worker struct {
	env   *env.Env
	label string
	wake  func()

	objects  *objects
	releases *release.Manager
	rollback *rollback.Supervisor
	// followUpErr is how kOps' follow-up has last failed.
	followUpErr error
	// retried is the last request to retry that has been carried out.
	retried string
	// owed is what the worker has been asked for in turns that could not plan.
	owed struct{ retry, full bool }
	// inFullPass is set from when a full pass is asked for until its applies have been answered.
	inFullPass bool
}

// Job asks a worker for a turn.
type Job struct {
	// Retry tries again what has failed. Full also applies what seems unchanged.
	Retry, Full bool
	// Rediscover, if set, asks the cluster anew which kinds it serves, because one that was missing may have come.
	Rediscover func() (*cluster.Catalog, error)
	// Lane and Lookups are shared with the other addons that get a turn at the same time.
	Lane    *stages.Lane
	Lookups *Lookups
	// Peer returns what another addon has published, as far as that is about a snapshot.
	Peer func(snapshot *env.Snapshot, label string) plan.Peer
}

// Report is the result of a turn. It never changes.
type Report struct {
	// Serial is that of the snapshot which the turn worked from.
	Serial int
	// Changes are the writes that have been answered since the last report.
	Changes []result.Outcome
	// Summary is nil if the turn has nothing to say about the addon.
	Summary *result.Summary
	Peer    plan.Peer
	// Awaited holds what the turn has read of other addons. The addon needs another turn when any of that changes.
	Awaited map[string]plan.Peer
	// Applied is nil if the addon has not been planned.
	Applied plan.Fingerprints
	Err     error

	// Writing is set while applies are under way, and RunningHooks while hooks are.
	Writing, RunningHooks bool
	// FinishedFullPass is set in the report with which the addon's part of a full pass ends.
	FinishedFullPass bool
	// Outdated is set if the desired state has to be worked out again before the addon can go on.
	Outdated bool
	// Reload says when the source has to be read again.
	Reload       result.Next
	HasLeftovers bool
}

// NewWorker returns the worker of the addon with a label. wake must ask for a turn, from any goroutine.
//
// The worker learns from the record which objects have not drifted. That has to happen before any other worker can
// move an object out of this addon, so all workers of a revision are made before any gets a turn.
func NewWorker(e *env.Env, library *rollback.Library, label string, wake func()) *Worker {
	w := &Worker{
		env:      e,
		label:    label,
		wake:     wake,
		objects:  &objects{memory: plan.Memory{}},
		releases: release.NewManager(),
		rollback: rollback.NewSupervisor(library),
	}
	w.objects.seed(e.Cache, e.Latest().Record.State(), label)
	return w
}

// NoteFailedJob tells the worker that a self-removing Job has failed. The Job may be gone by the next turn. Unlike
// Sync, this method may be called at any time.
func (w *Worker) NoteFailedJob(job *live.Object) { w.objects.failedJobs.Post(job) }

// LastChanges returns the changes of the applies that were answered after the last turn.
func (w *Worker) LastChanges() []result.Outcome {
	changes, _ := w.objects.takeNews()
	return changes
}

// Sync is one turn.
func (w *Worker) Sync(ctx context.Context, snapshot *env.Snapshot, job Job) *Report {
	w.owed.retry = w.owed.retry || job.Retry || job.Full
	w.owed.full = w.owed.full || job.Full
	w.inFullPass = w.inFullPass || job.Full
	t := &turn{
		Turn:   &env.Turn{Env: w.env, Snapshot: snapshot, Label: w.label, Retry: w.owed.retry, Wake: w.wake},
		worker: w,
		job:    job,
		report: &Report{Serial: snapshot.Serial, Peer: plan.UnknownPeer},
	}
	t.report.Err = t.run(ctx)
	if !t.laneTaken {
		job.Lane.Leave()
	}

	report := t.report
	report.Writing, report.RunningHooks = w.objects.unanswered > 0, !w.releases.Idle()
	if report.Writing && report.Summary != nil {
		report.Summary.Next = report.Summary.Next.And(result.Next{At: time.Now().Add(pollWhileWriting)})
	}
	if w.inFullPass && !report.Writing && !report.Outdated {
		report.FinishedFullPass, w.inFullPass = true, false
	}
	report.HasLeftovers = len(snapshot.Desired.Leftovers(w.env.Cache.OfAddon(w.label))) > 0
	return report
}
