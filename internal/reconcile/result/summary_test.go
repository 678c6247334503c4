package result_test

import (
	"errors"
	"io"
	"testing"
	"time"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func broken(a *channel.Addon) { a.Err = errors.Join(errors.New("one"), errors.New("two")) }

func skipped(a *channel.Addon) { a.Skipped = "needs Kubernetes <1.30" }

func neverLoaded(a *channel.Addon) { a.Err, a.Loading = spec.ErrStillLoading, true }

func TestASummarySaysWhatStandsAndWhenToLookAgain(t *testing.T) {
	type summary struct {
		outcomes                string
		asDeclared, outstanding int
		unanswered              int
		outlook                 result.Outlook
		next                    result.Next
	}
	waits := func(blocker plan.Blocker, until time.Time) plan.Step {
		return plan.Step{Intent: plan.Wait, Blocker: blocker, Until: until}
	}
	needs, retry, never := result.OutlookOf, result.Next{Retry: true}, time.Time{}
	invalid := planOf(plan.Step{Intent: plan.Fail, Blocker: plan.NeedsPerson})
	invalid.Steps[0].Object.Err = errors.New("declared twice")
	unlabelled := liveObject(id("a"), func(o *live.Object) { o.Labels = nil })
	for name, test := range map[string]struct {
		plan     plan.Plan
		followUp error
		want     summary
	}{
		"as declared": {plan: planOf(plan.Step{}, plan.Step{Intent: plan.Reapply}), want: summary{asDeclared: 2}},
		"unhealthy": {
			plan: planOf(plan.Step{Unready: "no Pod"}),
			want: summary{outcomes: "unready a", asDeclared: 1},
		},
		"not established": {
			plan: planOf(plan.Step{Unready: plan.NotEstablished}),
			want: summary{outcomes: "unready a", asDeclared: 1, next: retry},
		},
		"a harmless failure": {
			plan: planOf(plan.Step{Failure: &plan.Failure{Harmless: true}}),
			want: summary{outcomes: "notice a", asDeclared: 1},
		},
		"a refusal": {
			plan: planOf(plan.Step{Intent: plan.Fail, Blocker: plan.NeedsPerson}),
			want: summary{outcomes: "failed a", outstanding: 1, outlook: needs(plan.NeedsPerson), next: retry},
		},
		"an invalid manifest": {
			plan: invalid,
			want: summary{outcomes: "failed a", outstanding: 1, outlook: needs(plan.NeedsPerson)},
		},
		"a write is due": {
			plan: planOf(plan.Step{Intent: plan.Repair}),
			want: summary{outcomes: "waiting a", outstanding: 1, next: result.Next{Now: true}},
		},
		"a write is under way": {
			plan: planOf(waits(plan.NeedsAnswer, never)),
			want: summary{outcomes: "waiting a", outstanding: 1, unanswered: 1, outlook: needs(plan.NeedsAnswer)},
		},
		"many writes are under way": {
			plan: planOf(waits(plan.NeedsAnswer, never), waits(plan.NeedsAnswer, never)),
			want: summary{outcomes: "waiting a", outstanding: 2, unanswered: 2, outlook: needs(plan.NeedsAnswer)},
		},
		"a dependency": {
			plan: planOf(waits(plan.NeedsDependency, never)),
			want: summary{outcomes: "waiting a", outstanding: 1, outlook: needs(plan.NeedsDependency)},
		},
		"an old object": {
			plan: planOf(waits(plan.NeedsDeletion, never)),
			want: summary{outcomes: "waiting a", outstanding: 1, outlook: needs(plan.NeedsDeletion), next: retry},
		},
		"two times": {
			plan: planOf(waits(plan.NeedsTime, noon), waits(plan.NeedsTime, noon.Add(time.Hour))),
			want: summary{
				outcomes:    "waiting a, waiting a",
				outstanding: 2,
				outlook:     needs(plan.NeedsTime),
				next:        result.Next{At: noon},
			},
		},
		"suspended": {
			plan: planOf(plan.Step{Intent: plan.Suspend, Live: liveObject(id("a"))}),
			want: summary{outcomes: "suspended a"},
		},
		"suspended and absent": {
			plan: planOf(plan.Step{Intent: plan.Suspend}),
			want: summary{outcomes: "suspended a", outstanding: 1},
		},
		"suspended, unwatched": {
			plan: planOf(plan.Step{Intent: plan.Suspend, Live: unlabelled}),
			want: summary{outcomes: "suspended a", next: retry},
		},
		"a failed follow-up": {
			plan:     planOf(plan.Step{}),
			followUp: io.EOF,
			want:     summary{outcomes: "failed", asDeclared: 1, outlook: needs(plan.NeedsRetry), next: retry},
		},
		"a broken addon": {
			plan: plan.Plan{Addon: addon(broken)},
			want: summary{outcomes: "failed, failed", outlook: needs(plan.NeedsPerson)},
		},
		"a skipped addon":       {plan: plan.Plan{Addon: addon(skipped)}, want: summary{outcomes: "notice"}},
		"an addon that is slow": {plan: plan.Plan{Addon: addon(neverLoaded)}, want: summary{outcomes: "waiting"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := result.Summarize(test.plan, test.followUp)
			got := summary{describe(s.Outcomes), s.AsDeclared, len(s.Outstanding), s.Unanswered, s.Outlook, s.Next}
			if got != test.want {
				t.Errorf("got  %+v\nwant %+v", got, test.want)
			}
		})
	}
}
