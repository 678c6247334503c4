// Package uninstall removes addons without reading a source. It deletes every object that is marked as part of the
// addons. The guards apply. Prune specs and brakes do not apply, because a person has asked for the deletes.
package uninstall

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/internal/reconcile/uninstall/finalizers"
	"channeld.io/channeld/internal/reconcile/write"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Uninstall says what to remove and how.
type Uninstall struct {
	Choice
	Store *record.Store

	// KeepObjects takes the marks off instead of deleting.
	KeepObjects bool
	// Finalizers are stripped from the objects that are deleted.
	Finalizers []string
	DryRun     bool
	// Daemon names the daemon that holds the Lease. It is empty if the caller holds the Lease. With a daemon, the
	// uninstall does not write the record, and refuses to remove an addon that the daemon still declares.
	Daemon string
	// Progress is called before each delete, from any goroutine.
	Progress func(step string, done, total int)

	// chosen are the labels of the addons to remove. They are computed once, because a removed addon leaves the record.
	chosen []string
	ledger result.Ledger
}

// Pass removes what can go now. Repeat it while the result waits for deletions.
func (u *Uninstall) Pass(ctx context.Context) *result.Result {
	cache := live.NewCache(u.Store.Channel, u.Store.Namespace)
	writer := &write.Cluster{Target: write.Target{Connection: u.Store.Connection, Cache: cache}, Store: u.Store}
	draft, _, err := u.Store.Open(ctx)
	if err != nil {
		return result.Unfinished(err)
	}
	state, err := u.observe(ctx, draft.State(), cache)
	if err != nil {
		return result.Unfinished(err)
	}
	p := &pruner.Pruner{
		Lister:         cache.Lister(u.Store.Connection.Client),
		Channel:        u.Store.Channel,
		StateNamespace: u.Store.Namespace,
		Live:           live.Describe(cache.Own()),
	}
	candidates, err := u.find(ctx, p, state, cache)
	if err != nil {
		return result.Unfinished(err)
	}
	verdicts := u.judge(ctx, p, candidates)
	stripped := false
	if !u.DryRun {
		verdicts = writer.Delete(ctx, write.Deletion{Pruner: p, Verdicts: verdicts, Before: u.progress(len(verdicts))})
		stripped = u.stripFinalizers(ctx, writer, verdicts)
	}

	pruned := result.OfDecision(brakes.Decision{Verdicts: verdicts}, result.Pause{}, state, cache.OwnObject)
	r := u.report(pruned)
	r.Schedule(result.Prune, result.Next{Now: stripped})
	r.Err = context.Cause(ctx)
	if r.Err != nil || u.DryRun || u.Daemon != "" || !u.Store.Exists() {
		return r
	}
	writer.SendEvents(ctx, r.Outcomes)
	next := u.nextRecord(*state, cache)
	// The kept contents are deleted first. Once the record no longer names them, a second run would not delete them.
	if inUse := kept.Digests(&next); u.All || !inUse.Equal(kept.Digests(state)) {
		r.Err = writer.DropKept(ctx, inUse)
	}
	if r.Err == nil {
		draft.Edit(func(state *record.State) { *state = next })
		r.Err = writer.SaveRecord(ctx, draft, nil)
	}
	return r
}

// observe lists the channel's objects. It returns a copy of the state that covers the places of all these objects.
func (u *Uninstall) observe(ctx context.Context, state *record.State, cache *live.Cache) (_ *record.State, err error) {
	tracker := live.NewTracker(u.Store.Connection, cache, nil)
	scope := state.Scope()
	if state.FullPass.IsZero() { // The record is lost, so every kind has to be searched.
		scope, err = tracker.Sweep(ctx, scope)
		if err != nil {
			return nil, err
		}
	}
	tracker.Track(ctx, live.Tracking{Scope: scope, Recorded: scope})

	widened := *state
	widened.Addons = map[string]*record.Addon{}
	maps.Copy(widened.Addons, state.Addons)
	for _, label := range live.AddonLabels(cache.Own()) {
		if label != "" {
			widened.Addons[label] = result.Widen(state.Addons[label], label, nil, cache.OfAddon(label))
		}
	}
	return &widened, nil
}

func (u *Uninstall) find(
	ctx context.Context, p *pruner.Pruner, state *record.State, cache *live.Cache,
) ([]pruner.Candidate, error) {
	if u.chosen == nil {
		chosen, err := u.labelsIn(state, u.Store.Channel)
		if err != nil {
			return nil, err
		}
		u.chosen, u.ledger = chosen, result.NewLedger(state)
	}
	// Every pass checks this, because an addon may come back to the source while its objects are being deleted.
	if err := u.checkDaemon(u.Daemon, state, u.chosen); err != nil {
		return nil, err
	}
	var rules []pruner.Rule
	for _, label := range u.chosen {
		if addon := state.Addons[label]; addon != nil {
			rules = append(rules, addon.OwnRules(label)...)
		}
	}
	unlisted := cache.Unlisted()
	for _, rule := range rules {
		// An operator must not be deleted while its custom resources cannot be listed.
		if err := unlisted[rule.GroupKind()]; err != nil {
			return nil, err
		}
	}
	return p.Find(ctx, rules)
}

func (u *Uninstall) judge(ctx context.Context, p *pruner.Pruner, candidates []pruner.Candidate) []pruner.Verdict {
	if !u.KeepObjects {
		return pruner.DeferForOperators(p.Judge(ctx, candidates), nil)
	}
	var verdicts []pruner.Verdict
	for _, candidate := range candidates {
		if candidate.Marks().BelongTo(u.Store.Channel, u.Store.Namespace) {
			verdicts = append(verdicts, pruner.Verdict{Candidate: candidate, Decision: pruner.Releasable})
		}
	}
	return verdicts
}

// progress returns a function to call before each delete. total is the number of deletes.
func (u *Uninstall) progress(total int) func(*cluster.Object) error {
	var done atomic.Int64
	return func(*cluster.Object) error {
		u.Progress("deleting", int(done.Add(1)), total)
		return nil
	}
}

// stripFinalizers runs after the deletes, because no controller can add a finalizer to a terminating object. It
// reports whether it has stripped any finalizer.
func (u *Uninstall) stripFinalizers(
	ctx context.Context, writer *write.Cluster, verdicts []pruner.Verdict,
) (stripped bool) {
	outcomes := parallel.Map(verdicts, parallel.Requests, func(v pruner.Verdict) finalizers.Outcome {
		if v.Decision != pruner.Deleted && v.Decision != pruner.Terminating {
			return finalizers.Outcome{}
		}
		return writer.StripFinalizers(ctx, v.Object, u.Finalizers)
	})
	for i, outcome := range outcomes {
		if outcome.Err != nil {
			v := &verdicts[i]
			v.Decision, v.Reason, v.Err = pruner.Failed, "keeps its finalizer: "+outcome.Err.Error(), outcome.Err
		}
		stripped = stripped || outcome.Stripped
	}
	return stripped
}

func (u *Uninstall) report(pruned result.Pruned) *result.Result {
	r := &result.Result{Outcomes: pruned.Changes, Outlook: pruned.Outlook}
	for _, label := range u.chosen {
		entry, marked, _ := u.ledger[label].Post(pruned.Standing[label], result.Posting{})
		u.ledger[label] = entry
		r.Outcomes = append(r.Outcomes, marked...)
	}
	result.Sort(r.Outcomes)
	return r
}

// nextRecord takes what is gone out of the record, and leaves other addons as they are.
func (u *Uninstall) nextRecord(state record.State, cache *live.Cache) record.State {
	state.Addons, state.Jobs, state.Releases = maps.Clone(state.Addons), maps.Clone(state.Jobs), maps.Clone(state.Releases)
	for _, label := range u.chosen {
		addon := state.Addons[label]
		if addon == nil {
			continue
		}
		kinds := result.Narrow(addon, nil, cache.OfAddon(label), cache.Unlisted())
		state.Addons[label] = &record.Addon{
			Name:     addon.Name,
			Phase:    record.Leaving,
			Left:     true,
			Selector: addon.Selector,
			Kinds:    kinds,
			Prune:    &pruner.PruneSpec{Auto: true},
		}
		if len(kinds) == 0 {
			delete(state.Addons, label)
		}
	}
	// A Job that ran for an addon must run again if the addon comes back.
	maps.DeleteFunc(state.Jobs, func(_ string, job record.Job) bool { return slices.Contains(u.chosen, job.Addon) })
	maps.DeleteFunc(state.Releases, func(_ manifest.ReleaseKey, release record.Release) bool {
		return slices.Contains(u.chosen, release.Addon)
	})
	// What a person has removed must not count towards a later mass delete.
	state.Brakes.Peaks = nil
	state.Problems, state.Omitted = u.ledger.Sample()
	return state
}
