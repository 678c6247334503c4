package reconcile

import (
	"cmp"
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/addon"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/journal"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/queue"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/internal/reconcile/stages"
	"channeld.io/channeld/pkg/cluster"
)

// crew gives the addons' workers their turns.
type crew struct {
	channel *channel
	library *rollback.Library
	members map[string]*member
	// published holds the last *addon.Report of each addon that has a summary, by label. Workers read it too.
	published sync.Map
	// dependents holds, by label, the labels of the addons that have waited for that addon.
	dependents map[string]sets.Set[string]
	// outdated are the labels of the addons that wait for an arrival.
	outdated sets.Set[string]
	// writingSince holds, by label, since when each addon has had applies under way.
	writingSince map[string]time.Time
}

// member is a worker, and the report with which its last turn has ended.
type member struct {
	worker *addon.Worker
	last   *addon.Report
}

func newCrew(c *channel, library *rollback.Library) *crew {
	return &crew{
		channel:      c,
		library:      library,
		members:      map[string]*member{},
		dependents:   map[string]sets.Set[string]{},
		outdated:     sets.New[string](),
		writingSince: map[string]time.Time{},
	}
}

// member returns the member for an addon, and makes one if there is none.
func (w *crew) member(label string) *member {
	c := w.channel
	if w.members[label] == nil {
		wake := func() { c.post(func() { c.queue.Add(result.Subject(label), queue.Want{}) }) }
		w.members[label] = &member{worker: addon.NewWorker(c.env, w.library, label, wake), last: &addon.Report{}}
	}
	return w.members[label]
}

// noteArrival asks for the turns of the addons that an arrival has changed, or that have waited for it.
func (w *crew) noteArrival(changed []string) {
	for _, label := range changed {
		w.channel.queue.Forget(result.Subject(label)) // What a revision has changed has not failed yet.
		w.channel.queue.Add(result.Subject(label), queue.Want{Retry: true})
	}
	for label := range w.outdated {
		w.channel.queue.Add(result.Subject(label), queue.Want{})
	}
	clear(w.outdated)
}

// addAll asks for a turn of every addon that anything is known of, and returns their labels.
func (w *crew) addAll(want queue.Want) sets.Set[string] {
	c := w.channel
	labels := sets.KeySet(c.env.Latest().Record.State().Addons)
	labels = labels.Union(sets.KeySet(c.journal.Ledger())).Union(sets.KeySet(c.env.Controls().Rollbacks)).Delete("")
	for label := range labels {
		c.queue.Add(result.Subject(label), want)
	}
	return labels
}

// start gives a turn to every addon that is due. Those addons share one order of stages.
func (w *crew) start(ctx context.Context, snapshot *env.Snapshot) {
	c := w.channel
	// A command has no repairs to hurry with, and so plans only once everything has been listed.
	if !c.isDaemon() && c.queue.IsBusy(result.Arrival, result.Sweep) {
		return
	}
	labels := c.queue.DueAddons()
	if len(labels) == 0 {
		return
	}
	showProgress := func(done, total int) { c.env.ShowProgress("applying", done, total) }
	order := stages.NewOrder(labels, plan.StageCount, showProgress)
	lookups := addon.NewLookups(ctx, c.env, snapshot.Desired, labels)
	rediscover := sync.OnceValues(func() (*cluster.Catalog, error) { return c.env.Connection.Refresh(ctx) })
	for _, label := range labels {
		w.member(label) // See addon.NewWorker for why this comes first.
	}
	for _, label := range labels {
		want, worker := c.queue.Start(result.Subject(label)), w.members[label].worker
		job := addon.Job{Retry: want.Retry, Full: want.Full, Lane: order.Lane(label), Lookups: lookups, Peer: w.peer}
		if want.Rediscover {
			job.Rediscover = rediscover
		}
		c.launch(result.Subject(label), func() func() result.Next {
			report := worker.Sync(ctx, snapshot, job)
			return func() result.Next { return w.finish(label, report) }
		})
	}
}

// finish takes in the report of a turn.
func (w *crew) finish(label string, report *addon.Report) result.Next {
	c := w.channel
	w.members[label].last = report
	if !report.Writing {
		delete(w.writingSince, label)
	} else if w.writingSince[label].IsZero() {
		w.writingSince[label] = time.Now()
	}
	if report.Outdated {
		w.outdated.Insert(label)
		c.offer(Request{})
	}
	if report.Summary != nil {
		w.published.Store(label, report)
	}
	w.wakeDependents(label, report)
	c.fullPass.noteReport(label, report)
	c.prunes.noteReport(label, report)
	c.reporter.noteReport(label, report)
	c.schedule(result.Reload, report.Reload)
	switch {
	case report.Err != nil:
		return result.Next{Retry: true}
	case report.Summary == nil:
		return result.Next{}
	}
	return report.Summary.Next
}

// wakeDependents asks for the turns of the addons that have read something of another addon which is no longer true.
// The addon that has just reported may be one of them.
func (w *crew) wakeDependents(label string, report *addon.Report) {
	snapshot := w.channel.env.Latest()
	wakeIfOutdated := func(dependent, awaited string) (stillWaits bool) {
		seen, waits := cmp.Or(w.members[dependent], &member{last: &addon.Report{}}).last.Awaited[awaited]
		if waits && !seen.Equal(w.peer(snapshot, awaited)) {
			w.channel.queue.Add(result.Subject(dependent), queue.Want{Retry: true})
		}
		return waits
	}
	for awaited := range report.Awaited {
		if w.dependents[awaited] == nil {
			w.dependents[awaited] = sets.New[string]()
		}
		w.dependents[awaited].Insert(label)
		wakeIfOutdated(label, awaited)
	}
	for dependent := range w.dependents[label] {
		if !wakeIfOutdated(dependent, label) {
			w.dependents[label].Delete(dependent)
		}
	}
}

// current returns an addon's last summary, with its report, unless a snapshot has changed the addon since. Any
// goroutine may call it.
func (w *crew) current(snapshot *env.Snapshot, label string) *addon.Report {
	published, _ := w.published.Load(label)
	if report, found := published.(*addon.Report); found && report.Serial >= snapshot.ChangedAt[label] {
		return report
	}
	return nil
}

// peer is addon.Job.Peer.
func (w *crew) peer(snapshot *env.Snapshot, label string) plan.Peer {
	if report := w.current(snapshot, label); report != nil {
		return report.Peer
	}
	return plan.UnknownPeer
}

// standing tells the journal how an addon's worker stands.
func (w *crew) standing(label string) journal.Worker {
	standing := journal.Worker{Report: w.current(w.channel.env.Latest(), label)}
	standing.Running = w.channel.queue.IsRunning(result.Subject(label))
	if m := w.members[label]; m != nil {
		standing.Busy = standing.Running || m.last.Writing || m.last.RunningHooks
	}
	return standing
}

// youngestWrite returns when the last addon began to write that is still writing, or the zero time.
func (w *crew) youngestWrite() (youngest time.Time) {
	for _, since := range w.writingSince {
		if since.After(youngest) {
			youngest = since
		}
	}
	return youngest
}

// failing returns the labels of the addons whose failure may have been for lack of another addon's object, or because
// a leftover was in the way.
func (w *crew) failing() (labels []string) {
	for label, m := range w.members {
		summary := m.last.Summary
		if summary != nil && summary.Next.Retry && summary.Outlook.Has(plan.NeedsPerson, plan.NeedsRetry, plan.NeedsKind) {
			labels = append(labels, label)
		}
	}
	return labels
}

func (w *crew) noteFailedJob(label string, job *live.Object) {
	w.member(label).worker.NoteFailedJob(job)
}

// dismiss drops the workers of some addons, if nothing is left of those addons.
func (w *crew) dismiss(labels sets.Set[string]) {
	c := w.channel
	for label := range labels {
		_, hasProblems := c.journal.Ledger()[label]
		isRecorded := c.env.Latest().Record.State().Addons[label] != nil
		if !isRecorded && !hasProblems && !w.standing(label).Busy {
			delete(w.members, label)
			delete(w.dependents, label)
			w.published.Delete(label)
		}
	}
}

// lastChanges returns the changes that no turn has reported. It may be called only after all work has ended.
func (w *crew) lastChanges() (changes []result.Outcome) {
	for _, m := range w.members {
		changes = append(changes, m.worker.LastChanges()...)
	}
	return changes
}
