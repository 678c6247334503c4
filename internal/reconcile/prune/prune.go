// Package prune finds, judges and deletes what has left the source. A prune always covers the whole channel, and
// works from one snapshot. The channel runs one prune at a time, so the Pruner's state needs no lock.
package prune

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Pruner runs the prunes of one channel.
type Pruner struct {
	env *env.Env
	// withLeftovers are the labels of the addons that may have leftovers.
	withLeftovers sets.Set[string]
	// unlisted are the kinds that the last prune could not see.
	unlisted sets.Set[schema.GroupKind]
	delay    brakes.Delay
	approved brakes.Approvals
	answers  answers
}

// answers spare a prune the requests of the last prune, while nothing that they depend on is known to have changed.
// No delete rests on them.
type answers struct {
	found     found
	judgement judgement
	details   knownDetails
}

// Request asks for a prune.
type Request struct {
	Snapshot *env.Snapshot
	// WithLeftovers are the labels of the addons in which leftovers have been seen since the last request.
	WithLeftovers []string
	// Summaries are keyed by label. An addon has none if its worker has not yet planned it as the snapshot has it.
	Summaries map[string]*result.Summary
	// Causes are the objects for whose sake the guards hold deletes, as last reported.
	Causes map[manifest.ID]manifest.ID
	// SizeBefore is brakes.Facts.SizeBefore.
	SizeBefore int
	// Recheck makes sure that the reasons for holds still stand. Forget also asks everything else again.
	Recheck, Forget bool
}

// Report is the result of a prune.
type Report struct {
	// Pruned is nil if the prune could not see the whole channel, and so has done nothing.
	Pruned *result.Pruned
	// SourceChanged is set if the second read of the source has found another source.
	SourceChanged bool
	Err           error
}

// New returns a pruner, and makes no request.
func New(e *env.Env) *Pruner { return &Pruner{env: e, withLeftovers: sets.New[string]()} }

// Prune reads top to bottom: find the candidates, ask the guards, ask the brakes, wait, delete.
func (p *Pruner) Prune(ctx context.Context, request Request) Report {
	p.withLeftovers.Insert(request.WithLeftovers...)
	if request.Forget {
		p.answers = answers{}
	}
	in, err := p.observe(ctx, request)
	if in == nil {
		return Report{Err: err}
	}
	judge := &judge{env: p.env, in: in}
	p.answers.found = judge.find(ctx, p.answers.found, request.Recheck)
	candidates := p.answers.found.stillUndeclared(in.facts)
	failures := in.noteFailures(p.answers.found.err)

	var reading sync.WaitGroup
	reading.Go(func() {
		p.answers.details = readDetails(ctx, p.env, in.facts, candidates, p.answers.details, request.Recheck)
	})
	p.answers.judgement = judge.guards(ctx, candidates, p.answers.judgement, request.Recheck)
	reading.Wait()
	p.delay = p.delay.Next(in.facts, p.answers.judgement.verdicts, in.snapshot.Revision.Edited)
	decision, ripe := p.decide(ctx, judge)
	// If a person has approved exactly the deletes that are held, those are decided on again.
	approvedNow := in.facts.Controls.Approved != "" && in.facts.Controls.Approved == decision.Held().ID()
	if approvedNow {
		p.approved = p.approved.With(decision.Held())
		decision, ripe = p.decide(ctx, judge)
	}

	wait := confirmSource(ctx, in, decision)
	if decision.Has(pruner.Decision.Due) && wait.pause.Reason == "" && !p.answers.judgement.fresh {
		p.answers.judgement = judge.guards(ctx, candidates, p.answers.judgement.expired(), false)
		decision, ripe = p.decide(ctx, judge)
		wait = confirmSource(ctx, in, decision)
	}
	judged := p.answers.judgement.verdicts
	if decision.Has(pruner.Decision.Due) && wait.pause.Reason == "" {
		decision.Verdicts, wait = p.delete(ctx, judge, decision)
		p.answers.found, p.answers.judgement = found{}, p.answers.judgement.expired()
	}
	if ctx.Err() != nil {
		return Report{Err: context.Cause(ctx)}
	}

	pruned := result.OfDecision(decision, wait.pause, in.facts.State, p.env.Cache.OwnObject)
	in.noteUncovered(&pruned, candidates, failures)
	pruned.Outlook |= wait.outlook | ripe.outlook
	pruned.Next = pruned.Next.And(wait.next).And(ripe.next)
	p.remember(in, brakes.Aftermath{Judged: judged, Decision: decision, Approved: approvedNow})
	p.withdrawApproval(ctx, in.facts.Controls.Approved, decision)
	return Report{Pruned: &pruned, SourceChanged: wait.sourceChanged}
}

// decide puts the guards' verdicts before the controls, the brakes and the prune delay. It also returns what the
// deletes wait for whose delay has not passed.
func (p *Pruner) decide(ctx context.Context, judge *judge) (brakes.Decision, wait) {
	decision := brakes.Decide(judge.in.facts, p.answers.judgement.verdicts, p.approved)
	delayed := p.postponeRecent(judge.in.facts, decision)
	judge.review(ctx, &p.answers.judgement, decision)
	// A delete that waits for a resource which is already terminating is held, and not pending.
	decision.Verdicts = pruner.DeferForOperators(decision.Verdicts, p.approved.Operators)
	return decision, delayed
}

// remember enters in the record what the brakes must know at the next prune.
func (p *Pruner) remember(in *input, aftermath brakes.Aftermath) {
	p.approved = p.approved.Only(sets.KeySet(p.delay.Missing))
	facts := *in.facts
	aftermath.Leftovers, aftermath.AllListed = p.leftovers(facts.Desired), len(p.env.Cache.Unlisted()) == 0
	for _, object := range aftermath.Leftovers {
		if facts.Desired.Frozen(object.Marks().Addon, facts.Controls, facts.Now) {
			aftermath.Frozen++
		}
	}
	in.snapshot.Record.Edit(func(state *record.State) {
		// A revision that has arrived meanwhile has made its own notes, and gets its own prune.
		if facts.State = state; p.env.Latest() == in.snapshot {
			state.Brakes = brakes.AfterPrune(&facts, aftermath)
		} else if aftermath.Approved {
			state.Brakes.Peaks = nil
		}
	})
}

// withdrawApproval removes an approval that is used up or out of date, so that it cannot release the same objects on
// another occasion. While approved deletes are outstanding the approval stays, for the sake of the next process.
func (p *Pruner) withdrawApproval(ctx context.Context, approval string, decision brakes.Decision) {
	outstanding := decision.Has(func(d pruner.Decision) bool { return d.Due() || d == pruner.Failed })
	// While an addon is being applied, it is too early to say which deletes are held.
	if approval == "" || outstanding && !p.approved.Empty() || len(decision.Held().Brakes) < len(decision.Braked) {
		return
	}
	if err := p.env.Writer.WithdrawControl(ctx, record.Approve, approval); err != nil {
		klog.FromContext(ctx).V(1).Info("Cannot remove the approval; the next pass will", "err", err)
	}
}
