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
		"a create":        {plan.Step{Intent: plan.Create}, result.Write{Object: same}, result.Created, ""},
		"a failed create": {plan.Step{Intent: plan.Create}, result.Write{}, result.Unchanged, ""},
		"an update": {
			step:   plan.Step{Intent: plan.Update, Reason: "has moved"},
			write:  result.Write{Object: same},
			action: result.Updated,
			reason: "has moved",
		},
		"an adoption": {plan.Step{Intent: plan.Adopt}, result.Write{Object: same}, result.Adopted, ""},
		"a shared adoption": {
			step:   plan.Step{Intent: plan.Adopt},
			write:  result.Write{Object: shared, Changed: []string{"a"}},
			action: result.Adopted,
			reason: "as shared with its other managers, with changes to a",
		},
		"a far-reaching one": {
			step:   plan.Step{Intent: plan.Adopt},
			write:  result.Write{Object: same, Changed: []string{"a", "b", "c", "d", "e"}},
			action: result.Adopted,
			reason: "with changes to a, b, c and 2 more",
		},
		"a recreate": {
			step:   plan.Step{Intent: plan.Update},
			write:  result.Write{Object: same, Recreated: true},
			action: result.Recreated,
			reason: "had a field that cannot be changed",
		},
		"half a recreate": {
			step:   plan.Step{Intent: plan.Update},
			write:  result.Write{Recreated: true},
			action: result.Deleted,
			reason: "had a field that cannot be changed, and is to be created again",
		},
		"a repair of an edit": {
			step:   plan.Step{Intent: plan.Repair, Live: edited},
			write:  result.Write{Object: same},
			action: result.Repaired,
			reason: "had been changed by kubectl",
		},
		"a repair of a delete": {
			step:   plan.Step{Intent: plan.Repair},
			write:  result.Write{Object: same},
			action: result.Repaired,
			reason: "had been deleted by somebody",
		},
		"a repair of marks": {
			step:   plan.Step{Intent: plan.Repair, Live: unlabelled},
			write:  result.Write{Object: same},
			action: result.Repaired,
			reason: "had been changed by somebody",
		},
		"a needless repair": {
			step:   plan.Step{Intent: plan.Repair, Live: same},
			write:  result.Write{Object: same},
			action: result.Unchanged,
			reason: "",
		},
		"a reapply with no diff": {
			step:   plan.Step{Intent: plan.Reapply, Live: same},
			write:  result.Write{Object: same},
			action: result.Unchanged,
			reason: "",
		},
		"a reapply with a diff": {
			step:   plan.Step{Intent: plan.Reapply, Live: same},
			write:  result.Write{Object: same, Diff: "+a"},
			action: result.Repaired,
			reason: "had been changed by somebody",
		},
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
