package prune

import (
	"context"
	"fmt"
	"slices"

	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/pkg/pruner"
)

// wait is why some deletes that are due are not made now, and what ends that.
type wait struct {
	pause         result.Pause
	outlook       result.Outlook
	next          result.Next
	sourceChanged bool
}

// restsOnSource reports whether a delete is due because of what the source says. A rollback's deletes are not.
func restsOnSource(facts *brakes.Facts, v pruner.Verdict) bool {
	return v.Decision.Due() && !facts.Desired.TakenBack.Has(v.ID)
}

// postponeRecent makes the deletes pending whose prune delay has not passed, unless a person has approved them.
func (p *Pruner) postponeRecent(facts *brakes.Facts, decision brakes.Decision) (w wait) {
	for i, v := range decision.Verdicts {
		due := p.delay.Missing[v.UID].Since.Add(p.env.PruneDelay)
		if restsOnSource(facts, v) && due.After(facts.Now) && !p.approved.Has(v.UID) {
			decision.Postpone(i, fmt.Sprintf("is deleted once the source has kept still for %s", p.env.PruneDelay))
			w.outlook, w.next = result.OutlookOf(plan.NeedsTime), w.next.And(result.Next{At: due})
		}
	}
	return w
}

// confirmSource reads the source once more before anything is deleted for having left it.
func confirmSource(ctx context.Context, in *input, decision brakes.Decision) wait {
	if !slices.ContainsFunc(decision.Verdicts, func(v pruner.Verdict) bool { return restsOnSource(in.facts, v) }) {
		return wait{}
	}
	unsettled := in.confirm(ctx)
	if unsettled == nil {
		return wait{}
	}
	w := wait{
		pause:         result.Pause{Action: result.Pending, Reason: unsettled.Reason},
		outlook:       result.OutlookOf(plan.NeedsTime),
		next:          result.Next{At: unsettled.Until, Retry: true},
		sourceChanged: unsettled.Changed,
	}
	if unsettled.NeedsPerson {
		w.pause.Action, w.outlook = result.Held, 0
	}
	return w
}
