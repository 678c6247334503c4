package plan_test

import (
	"slices"
	"testing"

	"channeld.io/channeld/internal/reconcile/plan"
)

func TestARevisionChangesOnlyTheAddonsThatDiffer(t *testing.T) {
	a, b := configMap("a"), configMap("b")
	before := plan.Declare(load(t, files{"a.yaml": a, "b.yaml": b}), nil, target, catalogWith(), nil)
	for name, test := range map[string]struct {
		source files
		want   []string
	}{
		"none":        {files{"a.yaml": a, "b.yaml": b + "# a comment"}, nil},
		"one changes": {files{"a.yaml": a, "b.yaml": configMap("b, labels: {a: b}")}, []string{"b"}},
		"one breaks":  {files{"a.yaml": a, "b.yaml": "{"}, []string{"b"}},
		"one leaves":  {files{"a.yaml": a}, []string{"b"}},
		"a rename":    {files{"a.yaml": a, "c.yaml": b}, []string{"b", "c"}},
	} {
		got := plan.Declare(load(t, test.source), nil, target, catalogWith(), before).ChangedSince(before)
		slices.Sort(got)
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
