package result_test

import (
	"testing"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/pkg/manifest"
)

func TestAWriteIsReportedAsWhatItChanged(t *testing.T) {
	same := liveObject(id("a"))
	edited := liveObject(id("a"), func(o *live.Object) { o.Fields, o.LastWriter = 2, "kubectl" })
	shared := liveObject(id("a"), func(o *live.Object) { o.Annotations[manifest.SharedAnnotation] = "true" })
	unlabelled := liveObject(id("a"), func(o *live.Object) { o.Labels = nil })
	for name, test := range map[string]struct {
		step   plan.Step
		write  result.Write
		action result.Action
		reason string
	}{
		"a create":               {plan.Step{Intent: plan.Create}, result.Write{Object: same}, result.Created, ""},
		"a failed create":        {plan.Step{Intent: plan.Create}, result.Write{}, result.Unchanged, ""},
		"an update":              {plan.Step{Intent: plan.Update, Reason: "has moved"}, result.Write{Object: same}, result.Updated, "has moved"},
		"an adoption":            {plan.Step{Intent: plan.Adopt}, result.Write{Object: same}, result.Adopted, ""},
		"a shared adoption":      {plan.Step{Intent: plan.Adopt}, result.Write{Object: shared, Changed: []string{"a"}}, result.Adopted, "as shared with its other managers, with changes to a"},
		"a far-reaching one":     {plan.Step{Intent: plan.Adopt}, result.Write{Object: same, Changed: []string{"a", "b", "c", "d", "e"}}, result.Adopted, "with changes to a, b, c and 2 more"},
		"a recreate":             {plan.Step{Intent: plan.Update}, result.Write{Object: same, Recreated: true}, result.Recreated, "had a field that cannot be changed"},
		"half a recreate":        {plan.Step{Intent: plan.Update}, result.Write{Recreated: true}, result.Deleted, "had a field that cannot be changed, and is to be created again"},
		"a repair of an edit":    {plan.Step{Intent: plan.Repair, Live: edited}, result.Write{Object: same}, result.Repaired, "had been changed by kubectl"},
		"a repair of a delete":   {plan.Step{Intent: plan.Repair}, result.Write{Object: same}, result.Repaired, "had been deleted by somebody"},
		"a repair of marks":      {plan.Step{Intent: plan.Repair, Live: unlabelled}, result.Write{Object: same}, result.Repaired, "had been changed by somebody"},
		"a needless repair":      {plan.Step{Intent: plan.Repair, Live: same}, result.Write{Object: same}, result.Unchanged, ""},
		"a reapply with no diff": {plan.Step{Intent: plan.Reapply, Live: same}, result.Write{Object: same}, result.Unchanged, ""},
		"a reapply with a diff":  {plan.Step{Intent: plan.Reapply, Live: same}, result.Write{Object: same, Diff: "+a"}, result.Repaired, "had been changed by somebody"},
	} {
		t.Run(name, func(t *testing.T) {
			want := outcome(test.action, "a")
			want.Reason, want.Diff = test.reason, test.write.Diff
			if got := result.ChangeOf(planOf(test.step).Steps[0], test.write); got != want {
				t.Errorf("got %s: %s, want %s: %s", got.Action, got, want.Action, want)
			}
		})
	}
}
