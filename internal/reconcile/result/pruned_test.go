package result_test

import (
	"io"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

func TestVerdictsBecomeOutcomes(t *testing.T) {
	type pruned struct {
		changes, standing string
		brake             brakes.Name
		approvable, retry bool
		outlook           result.Outlook
	}
	ours := liveObject(id("a"))
	successor := liveObject(id("a"), func(o *live.Object) { o.UID = "2" })
	unmarked := liveObject(id("a"), func(o *live.Object) { o.Labels, o.Annotations = nil, nil })
	protected := liveObject(id("a"), func(o *live.Object) {
		o.Labels, o.Annotations = nil, map[string]string{manifest.PruneAnnotation: manifest.PruneKeep}
	})
	delay, needs := result.Pause{Action: result.Pending, Reason: "is deleted soon"}, result.OutlookOf
	for name, test := range map[string]struct {
		decision        pruner.Decision
		object, current *live.Object
		hold            brakes.Hold
		pause           result.Pause
		want            pruned
	}{
		"due in a dry run": {
			decision: pruner.Deletable,
			object:   ours,
			current:  ours,
			want:     pruned{changes: "deleted a"},
		},
		"due in a pause": {
			decision: pruner.Releasable,
			object:   ours,
			pause:    delay,
			want:     pruned{standing: "pending a"},
		},
		"released": {decision: pruner.Released, object: ours, want: pruned{changes: "released a"}},
		"deleted":  {decision: pruner.Deleted, object: ours, want: pruned{changes: "deleted a"}},
		"deleted and not gone": {
			decision: pruner.Deleted,
			object:   ours,
			current:  ours,
			want:     pruned{changes: "deleted a", standing: "terminating a"},
		},
		"deleted and made anew": {
			decision: pruner.Deleted,
			object:   ours,
			current:  successor,
			want:     pruned{changes: "deleted a"},
		},
		"failed": {
			decision: pruner.Failed,
			object:   ours,
			want:     pruned{standing: "failed a", retry: true, outlook: needs(plan.NeedsRetry)},
		},
		"braked in a pause": {
			decision: pruner.Held,
			object:   ours,
			hold:     brakes.Hold{Brake: "mass"},
			pause:    delay,
			want:     pruned{standing: "held a", brake: "mass", approvable: true},
		},
		"braked until healthy": {
			decision: pruner.Held,
			object:   ours,
			hold:     brakes.Hold{Brake: "replacement", Waits: true, Retry: true},
			want: pruned{
				standing:   "held a",
				brake:      "replacement",
				approvable: true,
				retry:      true,
				outlook:    needs(plan.NeedsDependency),
			},
		},
		"deferred": {
			decision: pruner.Deferred,
			object:   ours,
			want:     pruned{standing: "held a", brake: brakes.Operator, approvable: true, outlook: needs(plan.NeedsDeletion)},
		},
		"held and unwatched":     {decision: pruner.Held, object: unmarked, want: pruned{standing: "held a", retry: true}},
		"kept":                   {decision: pruner.Kept, object: ours, current: ours, want: pruned{standing: "kept a"}},
		"another channel's":      {decision: pruner.Kept, object: ours},
		"a stranger":             {decision: pruner.Kept, object: unmarked},
		"a stranger marked keep": {decision: pruner.Kept, object: protected, want: pruned{standing: "kept a"}},
	} {
		t.Run(name, func(t *testing.T) {
			candidate := pruner.Candidate{Object: test.object.Object, Rule: pruner.Rule{Addon: "web"}}
			d := brakes.Decision{Verdicts: []pruner.Verdict{{Candidate: candidate, Decision: test.decision}}}
			if test.decision == pruner.Failed {
				d.Verdicts[0].Err = io.EOF
			}
			if test.hold.Brake != "" {
				d.Braked = map[types.UID]brakes.Hold{candidate.UID: test.hold}
			}
			p := result.OfDecision(d, test.pause, &record.State{}, func(manifest.ID) *live.Object { return test.current })
			got := pruned{
				changes:    describe(p.Changes),
				standing:   describe(p.Standing["web"]),
				approvable: p.Hold != "",
				retry:      p.Next.Retry,
				outlook:    p.Outlook,
			}
			for _, o := range p.Standing["web"] {
				got.brake = o.Brake
			}
			if got != test.want {
				t.Errorf("got  %+v\nwant %+v", got, test.want)
			}
		})
	}
}
