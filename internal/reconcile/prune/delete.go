package prune

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/write"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/pruner"
)

// errSuperseded stops the deletes of a prune whose snapshot is no longer the latest.
var errSuperseded = errors.New("is judged again, because what is desired has changed")

// delete carries out the verdicts that are due. If the desired state changes meanwhile, the remaining deletes wait
// for the next prune, which the change brings about.
func (p *Pruner) delete(ctx context.Context, judge *judge, decision brakes.Decision) ([]pruner.Verdict, wait) {
	verdicts := p.env.Writer.Delete(ctx, write.Deletion{
		Pruner:   judge.guardsPruner(),
		Verdicts: decision.Verdicts,
		NoWait:   p.approved.Operators,
		Before:   p.mayGo(judge.in, decision),
	})
	var w wait
	for i, v := range verdicts {
		if errors.Is(v.Err, errSuperseded) {
			verdicts[i] = decision.Verdicts[i]
			w.pause = result.Pause{Action: result.Pending, Reason: errSuperseded.Error()}
			w.outlook, w.next = result.OutlookOf(plan.NeedsTime), result.Next{Now: true}
		}
	}
	return verdicts, w
}

// mayGo returns the check that comes before each request. It lets a revision, a rollback or a control take effect in
// the middle of a long prune.
func (p *Pruner) mayGo(in *input, decision brakes.Decision) func(*cluster.Object) error {
	due := map[types.UID]pruner.Candidate{}
	for _, v := range decision.Verdicts {
		if v.Decision.Due() {
			due[v.UID] = v.Candidate
		}
	}
	var done atomic.Int64
	return func(object *cluster.Object) error {
		p.env.ShowProgress("deleting", int(done.Add(1)), len(due))
		now := *in.facts
		now.State, now.Controls, now.Now = in.snapshot.Record.State(), p.env.Controls(), time.Now()
		now.Controls.Kinds = in.facts.Controls.Kinds
		_, stopped := brakes.Control(&now, due[object.UID])
		if stopped != "" || brakes.Trial(&now, due[object.UID]) != "" {
			return errSuperseded
		}
		if p.env.Latest() != in.snapshot || p.env.Offered.Load() != in.offered || in.snapshot.Record.Replaced() {
			return errSuperseded
		}
		return nil
	}
}
