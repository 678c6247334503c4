package addon

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/release"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/pkg/cluster"
)

// turn is the state of one call of Worker.Sync.
type turn struct {
	*env.Turn
	worker  *Worker
	job     Job
	catalog *cluster.Catalog
	report  *Report
	// laneTaken is set once a batch of applies has the job's lane.
	laneTaken bool
}

// planned is a plan, and what its restraints have decided.
type planned struct {
	plan.Plan
	in        *plan.Input
	admission rollback.Admission
	releases  []release.Decision
}

// run reads top to bottom: decide what is desired, compare, apply, check health, sum up.
func (t *turn) run(ctx context.Context) error {
	w := t.worker
	t.report.Changes = w.releases.TakeNews(t.Turn)
	t.takeAnswers()
	if err := t.discover(ctx); err != nil {
		return err
	}
	if err := w.rollback.Decide(ctx, t.Turn, t.retryRequest() != ""); err != nil {
		return err
	}
	if t.isOutdated() || !t.isKnown(ctx) {
		return nil
	}
	t.carryOutRetry(ctx)

	p := t.plan()
	if p.admission.Due {
		w.rollback.Admit(ctx, t.Turn, p.admission)
		p = t.plan()
	}
	p, wrote := t.apply(ctx, p)
	w.owed.retry, w.owed.full = false, false
	// A retry that has found nothing to write must not be summed up as if it were still to come.
	if diagnosed := t.diagnose(ctx); diagnosed || wrote || t.Retry {
		p = t.plan()
	}
	t.followUpKOps(ctx, p.Plan)

	w.rollback.Judge(ctx, t.Turn, p.Plan)
	if t.isOutdated() {
		return nil
	}
	release.Enter(t.Turn, p.releases, false)
	release.ForgetRemoved(t.Turn)
	w.releases.RunHooks(ctx, t.Turn, p.releases)
	t.summarize(p)
	return nil
}

func (t *turn) discover(ctx context.Context) (err error) {
	if t.job.Rediscover != nil {
		t.catalog, err = t.job.Rediscover()
	} else {
		t.catalog, err = t.Connection.Catalog(ctx)
	}
	return err
}

// isOutdated reports whether the snapshot no longer says what is desired. The turn then writes nothing more, and the
// applies that have not been sent never are.
func (t *turn) isOutdated() bool {
	t.report.Outdated = !rollback.Fits(t.Snapshot, t.Label, t.Options) || !t.Desired.FitsScopes(t.catalog)
	if t.report.Outdated {
		t.worker.objects.cancelWrites()
	}
	return t.report.Outdated
}

// isKnown makes the cache current for the addon. It reports whether both the addon's source and its live objects are
// known, as a plan needs.
func (t *turn) isKnown(ctx context.Context) bool {
	if addon := t.Addon(); addon != nil && errors.Is(addon.Err, plan.ErrUnread) {
		return false
	}
	state := t.Record.State()
	// Without watches, the arrival has just listed everything.
	if recorded := state.Addons[t.Label]; recorded != nil && t.Watch {
		scope := recorded.Scope()
		isListing := func() bool { return t.Cache.StillListing().HasAny(slices.Collect(maps.Keys(scope))...) }
		if isListing() {
			t.job.Lane.Leave() // No other addon waits for this one's slow list.
		}
		retry := t.job.Rediscover != nil
		t.Tracker.Track(ctx, live.Tracking{Scope: scope, Versions: t.Desired.Versions, Recorded: scope, Retry: retry})
		if isListing() {
			reason := "is not known yet: " + live.ErrStillListing.Error()
			t.report.Summary = new(result.UnknownSummary(t.Addon(), recorded.Name, reason))
			t.report.Summary.Override = t.Desired.Overrides[t.Label]
			return false
		}
	}
	// Listing a kind may have shown that discovery was out of date.
	if catalog, err := t.Connection.Catalog(ctx); err == nil {
		t.catalog = catalog
	}
	t.worker.objects.seed(t.Cache, state, t.Label)
	return true
}

func (t *turn) takeAnswers() {
	changes, sourceChanged := t.worker.objects.takeNews()
	t.report.Changes = append(t.report.Changes, changes...)
	t.report.Reload.Retry = t.report.Reload.Retry || sourceChanged
}

// plan compares the addon with the cluster as it is now.
func (t *turn) plan() (p planned) {
	t.takeAnswers()
	awaited := map[string]plan.Peer{}
	t.report.Awaited = awaited
	p.in = &plan.Input{
		Label:    t.Label,
		Desired:  t.Desired,
		Live:     t.Cache.Object,
		Unlisted: t.Cache.Unlisted(),
		Catalog:  t.catalog,
		State:    t.Record.State(),
		Controls: t.Controls(),
		Memory:   t.worker.objects.memory,
		Peer: func(label string) plan.Peer {
			if _, read := awaited[label]; !read {
				awaited[label] = t.job.Peer(t.Snapshot, label)
			}
			return awaited[label]
		},
		Now:     time.Now(),
		QuietAt: t.QuietAt(t.Snapshot),
		Adopt:   t.Adopt,
		Health:  t.Watch,
		Retry:   t.worker.owed.retry,
		Full:    t.worker.owed.full,
	}
	p.Plan = plan.Make(p.in, func(in *plan.Input, made plan.Plan) {
		if rollback.IsUnchecked(t.Turn) {
			p.admission = t.worker.rollback.Withhold(in, made)
		} else {
			p.releases = t.worker.releases.Decide(t.Turn, in, made)
		}
	})
	return p
}

func (t *turn) summarize(p planned) {
	w := t.worker
	summary := result.Summarize(p.Plan, w.followUpErr)
	summary.Include(w.rollback.Findings(t.Turn))
	summary.Include(release.Findings(p.in.State.NameOf(t.Label), p.releases, p.in.Now))
	summary.Next.Retry = summary.Next.Retry || t.RequestRemains
	summary.Next.Now = summary.Next.Now || p.admission.Due && t.Latest() == t.Snapshot
	// A Job runs once for its addon's webhooks, so it is recorded only when those have been applied too.
	if summary.Unanswered == 0 {
		w.objects.recordJobs(t.Turn, p.in, p.Plan)
	}
	w.objects.forgetRemoved(t.Turn)
	t.report.Summary, t.report.Peer, t.report.Applied = &summary, p.Peer(), w.objects.memory.Fingerprints()
}
