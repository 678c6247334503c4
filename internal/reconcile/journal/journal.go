// Package journal turns what the workers and the prune have reported into the result of a pass, and into the channel's
// part of the record: each addon's state, the problems and the history. It makes no request.
package journal

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/addon"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// rewordEvery is how often the record follows the wording of what is not ready yet. That wording changes at every
// step of a rollout.
const rewordEvery = 10 * time.Second

// Journal remembers what has been reported. The channel owns it, so it needs no lock.
type Journal struct {
	env    *env.Env
	ledger result.Ledger
	// pruned is how the leftovers stood after the last prune.
	pruned result.Pruned
	// notices are the channel's own, since the last arrival or sweep.
	notices []string
	// reworded is when the record last followed the wording of what is not ready.
	reworded time.Time
	history  history
}

// Pass is all that has been reported since the last result.
type Pass struct {
	// Labels are those of the addons that have news.
	Labels  sets.Set[string]
	Changes []result.Outcome
	// Whole is set if the pass began with an arrival, and Arrived if that arrival has made a new snapshot.
	Whole, Arrived bool
	// Pruned is set if a prune has run, and Removed if that prune has deleted or released something.
	Pruned, Removed bool
}

// Worker is how an addon's worker stands.
type Worker struct {
	// Report is nil unless the worker has summed the addon up as the latest snapshot has it.
	Report *addon.Report
	// Running is set during a turn, and Busy also while applies or hooks are under way.
	Running, Busy bool
}

// New returns an empty journal.
func New(e *env.Env) *Journal { return &Journal{env: e, ledger: result.Ledger{}, history: history{}} }

// Reset goes on from a record that has just been read.
func (j *Journal) Reset(state *record.State) {
	j.ledger, j.pruned = result.NewLedger(state), result.Pruned{}
}

// SetNotices replaces the channel's own notices.
func (j *Journal) SetNotices(notices []string) { j.notices = notices }

// NotePrune keeps the outcome of a prune, and returns the labels of the addons for which that outcome is news.
func (j *Journal) NotePrune(pruned result.Pruned) []string {
	touched := sets.New[string]()
	for _, change := range pruned.Changes {
		touched.Insert(manifest.LabelValue(change.Addon))
	}
	for label := range sets.KeySet(pruned.Standing).Union(sets.KeySet(j.pruned.Standing)) {
		if !slices.Equal(pruned.Standing[label], j.pruned.Standing[label]) {
			touched.Insert(label)
		}
	}
	j.pruned, j.pruned.Changes = pruned, nil
	return touched.Delete("").UnsortedList()
}

// HasLeftovers reports whether the last prune has found anything.
func (j *Journal) HasLeftovers() bool { return len(j.pruned.Standing) > 0 }

// Ledger returns the problems that have been reported. The caller must not change them.
func (j *Journal) Ledger() result.Ledger { return j.ledger }

// Write enters a pass in the draft of the record, and returns its result.
func (j *Journal) Write(pass Pass, catalog *cluster.Catalog, worker func(label string) Worker) *result.Result {
	snapshot, now := j.env.Latest(), time.Now()
	w := writer{journal: j, snapshot: snapshot, worker: worker, now: now}
	w.controls = brakes.ResolveKinds(j.env.Controls(), catalog)
	r := &result.Result{Revision: snapshot.Revision.ID, Arrived: pass.Arrived, Hold: j.pruned.Hold}
	r.Outcomes = slices.Clone(pass.Changes)
	snapshot.Record.Edit(func(state *record.State) {
		w.enterAddons(state, pass)
		if pass.Whole {
			w.enterRevision(state)
		}
		w.postProblems(r, state, pass)
		result.Sort(r.Outcomes)
		j.history.enter(state, snapshot, j.ledger, pass, now)
		state.Hold = j.pruned.Hold
		state.Problems, state.Omitted = j.ledger.Sample()
	})
	if pass.Pruned {
		r.Outlook |= j.pruned.Outlook
		r.Schedule(result.Prune, j.pruned.Next)
	}
	if !j.env.Writes() {
		j.markSuspended(r.Outcomes, now)
	}
	return r
}

// markSuspended notes which changes of a dry run would happen only once their addon is resumed.
func (j *Journal) markSuspended(outcomes []result.Outcome, now time.Time) {
	controls := j.env.Store.Controls()
	for i, outcome := range outcomes {
		_, suspended := controls.Suspended(manifest.LabelValue(outcome.Addon), now)
		outcomes[i].Suspended = suspended && outcome.Action.Changes()
	}
}

// WriteUnreadable is Write for a source that has never been readable.
func (j *Journal) WriteUnreadable(draft *record.Draft, unreadable *revision.Revision) *result.Result {
	r := &result.Result{}
	j.ledger = result.Ledger{"": j.ledger[""]}
	j.post(r, "", result.Failures("", unreadable.Err), result.Posting{})
	draft.Edit(func(state *record.State) {
		state.Source, state.Hold = cmp.Or(state.Source, unreadable.Location.Shown), ""
		state.Problems, state.Omitted = j.ledger.Sample()
	})
	return r
}

// post enters an addon's problems in the ledger and in a result. It reports whether it has kept an older wording.
func (j *Journal) post(r *result.Result, label string, outcomes []result.Outcome, how result.Posting) (outdated bool) {
	entry, marked, outdated := j.ledger[label].Post(outcomes, how)
	j.ledger[label] = entry
	if len(outcomes) == 0 {
		delete(j.ledger, label)
	}
	r.Outcomes = append(r.Outcomes, marked...)
	return outdated
}

// EndFullPass enters a full pass in the draft of the record. resync is the value of the control that it has answered.
func (j *Journal) EndFullPass(began time.Time, resync string) {
	snapshot := j.env.Latest()
	snapshot.Record.Edit(func(state *record.State) {
		state.FullPass, state.Resynced = began.UTC().Truncate(time.Second), resync
		// While anything is amiss, a gap in the source could make a Job run again.
		if held, failed := j.ledger.Totals(); held+failed == 0 && !j.pruned.Outlook.Has(plan.NeedsTime) {
			in := &plan.Input{Desired: snapshot.Desired, State: state, Controls: j.env.Controls(), Now: time.Now()}
			state.Jobs = result.WithoutOldJobs(in)
		}
	})
}
