package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/pruner"
)

// pruneStep finds, judges and deletes what has left the source. It always covers
// the whole channel, and one pass runs it at a time.
type pruneStep struct {
	options    Options
	connection *live.Connection
	cache      *live.Cache
	store      *record.Store
	actor      actor
	memory     *memory

	// wanted is set by a pass that found another at it.
	wanted atomic.Bool
	busy   sync.Mutex
	last   pruneMemory
}

// pruneMemory spares a prune the requests of the last one while nothing that they
// depend on is known to have changed. No delete rests on it.
type pruneMemory struct {
	found     found
	judgement judgement
	details   detailsMemory
	delay     brakes.Delay
	approved  brakes.Approvals
}

// pruned is what the prune of one pass has done.
type pruned struct {
	ran     bool
	changes []result.Outcome
	// labels are those of the addons whose outcomes it has changed.
	labels []string
	// again is set if another pass has asked for a prune meanwhile.
	again         bool
	sourceChanged bool
}

func (p *pruneStep) run(ctx context.Context, seen observation) pruned {
	if !seen.prunes && !p.memory.hasPruneWork() {
		return pruned{}
	}
	p.wanted.Store(true)
	if !p.busy.TryLock() {
		return pruned{}
	}
	p.wanted.Store(false)
	next, done := p.prune(ctx, seen, p.last)
	p.last = next
	p.busy.Unlock()
	done.again = p.wanted.Load()
	return done
}

func (p *pruneStep) prune(ctx context.Context, seen observation, last pruneMemory) (pruneMemory, pruned) {
	in, complete := p.memory.pruneInput(seen)
	if !complete {
		return last, pruned{}
	}
	if seen.full {
		last.found, last.judgement, last.details = found{}, judgement{}, detailsMemory{}
	}
	judge := &judge{connection: p.connection, cache: p.cache, in: in}
	next := last
	next.found = judge.find(ctx, last.found, seen.recheck)
	candidates := next.found.stillUndeclared(in)
	failures := in.noteFailures(next.found.err)

	var reading sync.WaitGroup
	reading.Go(func() { next.details = p.readFacts(ctx, in.facts, candidates, last.details, seen.recheck) })
	next.judgement = judge.guards(ctx, candidates, last.judgement, seen.recheck)
	reading.Wait()
	next.delay = last.delay.Next(in.facts, next.judgement.verdicts, in.revision.Edited)
	decision, approvedNow := judge.decide(ctx, &next)

	var wait pruneWait
	if decision.Has(pruner.Decision.Due) {
		wait = p.wait(ctx, in, decision, next)
	}
	if decision.Has(pruner.Decision.Due) && wait.pause.Reason == "" && !next.judgement.fresh {
		next.judgement = judge.guards(ctx, candidates, next.judgement.expired(), false)
		decision, _ = judge.decide(ctx, &next)
	}
	judged := next.judgement.verdicts
	if decision.Has(pruner.Decision.Due) && wait.pause.Reason == "" {
		decision.Verdicts = p.actor.Prune(ctx, judge.pruner(), decision.Verdicts, next.approved.Operators, p.mayGo(in.facts, decision))
		next.found, next.judgement = found{}, next.judgement.expired()
	}
	if ctx.Err() != nil {
		return last, pruned{}
	}

	outcome := result.OfDecision(decision, wait.pause, in.facts.State, p.cache.OwnObject)
	in.noteUncovered(&outcome, candidates, failures)
	outcome.Outlook |= wait.outlook
	outcome.Next = outcome.Next.And(wait.next)
	labels := p.memory.notePrune(in.facts, outcome, brakes.Aftermath{Judged: judged, Decision: decision, Approved: approvedNow})
	next.approved = next.approved.Only(sets.KeySet(next.delay.Missing))
	p.withdrawApproval(ctx, in.facts.Controls.Approved, decision, next.approved)
	return next, pruned{ran: true, changes: outcome.Changes, labels: labels, sourceChanged: wait.sourceChanged}
}

// pruneWait is why the deletes that are due are not made now, and what ends that.
type pruneWait struct {
	pause         result.Pause
	outlook       result.Outlook
	next          result.Next
	sourceChanged bool
}

// wait lets the prune delay pass, and then takes the second look at the source.
func (p *pruneStep) wait(ctx context.Context, in *pruneInput, decision brakes.Decision, memory pruneMemory) pruneWait {
	restsOnSource := func(v pruner.Verdict) bool { return v.Decision.Due() && !in.facts.Desired.TakenBack.Has(v.ID) }
	if !slices.ContainsFunc(decision.Verdicts, restsOnSource) {
		return pruneWait{}
	}
	waiting := pruneWait{pause: result.Pause{Action: result.Pending}, outlook: result.OutlookOf(plan.NeedsTime)}
	if due := memory.delay.Since.Add(p.options.PruneDelay); due.After(in.facts.Now) && !memory.approved.Cover(decision.Verdicts) {
		waiting.pause.Reason = fmt.Sprintf("is deleted once the source has kept still for %s", p.options.PruneDelay)
		waiting.next.At = due
		return waiting
	}
	unsettled := in.revision.Confirm(ctx)
	if unsettled == nil {
		return pruneWait{}
	}
	waiting.pause.Reason, waiting.sourceChanged = unsettled.Reason, unsettled.Changed
	waiting.next = result.Next{At: unsettled.Until, Retry: true}
	if unsettled.NeedsPerson {
		waiting.pause.Action, waiting.outlook = result.Held, 0
	}
	return waiting
}

// mayGo lets a control, or a revision, take effect in the middle of a long prune too.
func (p *pruneStep) mayGo(facts *brakes.Facts, decision brakes.Decision) func(*cluster.Object) error {
	due := map[types.UID]pruner.Candidate{}
	for _, v := range decision.Verdicts {
		if v.Decision.Due() {
			due[v.UID] = v.Candidate
		}
	}
	tick := ticker(p.options, "deleting", len(due))
	return func(object *cluster.Object) error {
		tick()
		latest := *facts
		latest.Controls, latest.Now = p.store.Controls(), time.Now()
		latest.Controls.Kinds = facts.Controls.Kinds
		if _, reason := brakes.Control(&latest, due[object.UID]); reason != "" {
			return errors.New("it " + reason)
		}
		if p.memory.current().desired.Manifests[object.ID] != nil {
			return errors.New("it has been declared again")
		}
		return nil
	}
}

// withdrawApproval removes an approval that is used up or out of date, so that it
// cannot release the same objects on another occasion. While approved deletes are
// outstanding it stays, for the sake of the next process.
func (p *pruneStep) withdrawApproval(ctx context.Context, approval string, decision brakes.Decision, approved brakes.Approvals) {
	outstanding := decision.Has(func(d pruner.Decision) bool { return d.Due() || d == pruner.Failed })
	if approval == "" || outstanding && !approved.Empty() {
		return
	}
	if err := p.actor.WithdrawControl(ctx, record.Approve, approval); err != nil {
		klog.FromContext(ctx).V(1).Info("Cannot remove the approval; the next pass will", "err", err)
	}
}

// newPruner returns one for the channel as the cache now has it.
func newPruner(connection *live.Connection, cache *live.Cache, desired *plan.Desired) *pruner.Pruner {
	return &pruner.Pruner{
		Lister:         cache.Lister(connection.Client),
		Channel:        desired.Target.Channel,
		StateNamespace: desired.Target.StateNamespace,
		Declared:       desired.Manifests,
		Live:           live.Describe(cache.Own()),
	}
}
