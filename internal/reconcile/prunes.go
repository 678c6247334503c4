package reconcile

import (
	"context"
	"time"

	"channeld.io/channeld/internal/reconcile/addon"
	"channeld.io/channeld/internal/reconcile/arrival"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/prune"
	"channeld.io/channeld/internal/reconcile/queue"
	"channeld.io/channeld/internal/reconcile/result"
)

// prunes gives the channel's pruner its turns.
type prunes struct {
	channel *channel
	pruner  *prune.Pruner
	waiter  queue.Waiter

	// withLeftovers are the labels of the addons in which leftovers have been seen since the last prune began.
	withLeftovers []string
	// sizeBefore is brakes.Facts.SizeBefore.
	sizeBefore int
}

func (p *prunes) add(want queue.Want, withLeftovers ...string) {
	p.withLeftovers = append(p.withLeftovers, withLeftovers...)
	p.channel.queue.Add(result.Prune, want)
}

func (p *prunes) noteArrival(committed arrival.Committed, retry bool) {
	if committed.NewContent {
		p.sizeBefore = committed.Size
	}
	p.add(queue.Want{Retry: retry}, committed.WithLeftovers...)
}

// noteReport asks for a prune if there are leftovers, because whatever an addon reports may change what holds them.
func (p *prunes) noteReport(label string, report *addon.Report) {
	c := p.channel
	p.sizeBefore += result.Count(report.Changes, result.Adopted)
	if report.HasLeftovers {
		p.add(queue.Want{}, label)
	} else if c.journal.HasLeftovers() || c.queue.IsRunning(result.Prune) {
		p.add(queue.Want{})
	}
}

// start begins a prune that is due, once the applies have ended or have taken too long. If the prune has to wait,
// start returns until when.
func (p *prunes) start(ctx context.Context, snapshot *env.Snapshot, now time.Time) time.Time {
	c := p.channel
	if !c.queue.IsDue(result.Prune) || !c.reporter.isWanted() || c.queue.IsBusy(result.Arrival) {
		return time.Time{}
	}
	if !c.isDaemon() && (c.queue.IsBusy(result.Sweep) || c.arrivals.err != nil) {
		return time.Time{}
	}
	p.waiter.Want(now)
	if at, may := c.mayGoAhead(p.waiter, c.workUnderWay(result.Subject.IsAddon), stallTimeout); !may {
		return at
	}
	p.waiter.Went(now)

	want := c.queue.Start(result.Prune)
	request := prune.Request{
		Snapshot:      snapshot,
		WithLeftovers: p.withLeftovers,
		Summaries:     map[string]*result.Summary{},
		Causes:        c.journal.Ledger().Causes(),
		SizeBefore:    p.sizeBefore,
		Recheck:       want.Retry,
		Forget:        want.Full,
	}
	p.withLeftovers = nil
	for label := range snapshot.Desired.Addons {
		if report := c.crew.current(snapshot, label); report != nil {
			request.Summaries[label] = report.Summary
		}
	}
	c.launch(result.Prune, func() func() result.Next {
		report := p.pruner.Prune(ctx, request)
		return func() result.Next { return p.finish(report) }
	})
	return time.Time{}
}

func (p *prunes) finish(report prune.Report) result.Next {
	c := p.channel
	if report.Err != nil {
		c.reporter.noteFailure(report.Err)
		return result.Next{Retry: true}
	}
	if report.Pruned == nil {
		c.reporter.outlook |= result.OutlookOf(plan.NeedsAnswer)
		return result.Next{}
	}
	touched := c.journal.NotePrune(*report.Pruned)
	for _, label := range touched {
		// The leftovers of an addon that neither the source nor the record had need a worker to sum that addon up.
		if c.crew.members[label] == nil {
			c.queue.Add(result.Subject(label), queue.Want{})
		}
	}
	c.reporter.notePrune(report, touched)
	if report.SourceChanged {
		c.schedule(result.Reload, result.Next{Retry: true})
	} else {
		c.queue.Forget(result.Reload)
	}
	return report.Pruned.Next
}
