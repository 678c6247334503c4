package result_test

import (
	"strings"
	"testing"

	"channeld.io/channeld/internal/reconcile/result"
)

// parse is the reverse of describe.
func parse(text string) *result.Result {
	r := &result.Result{AsDeclared: 3}
	for part := range strings.SplitSeq(text, ", ") {
		if action, name, found := strings.Cut(part, " "); found {
			r.Outcomes = append(r.Outcomes, outcome(result.Action(action), name))
		}
	}
	return r
}

func TestPassesAddUpToEachChangeOnceAndWhatStandsAtTheEnd(t *testing.T) {
	for _, test := range []struct {
		earlier, later, want string
		progressed           bool
		summary              string
	}{
		{"created a, waiting b", "created b", "created a, created b", true, "2 created, 1 unchanged"},
		{"created a", "repaired a", "created a", false, "1 created, 2 unchanged"},
		{"deleted a", "created a", "created a, deleted a", true, "1 created, 1 deleted, 2 unchanged"},
		{"updated a", "failed a", "updated a, failed a", false, "1 updated, 1 failed, 3 unchanged"},
		{"failed a, held b", "held b, notice c", "held b, notice c", false, "1 held, 3 unchanged"},
	} {
		merged, progressed := parse(test.later).After(parse(test.earlier))
		got := describe(merged.Outcomes)
		if got != test.want || progressed != test.progressed || merged.Summary() != test.summary {
			t.Errorf("got %q, %t, %q for %+v", got, progressed, merged.Summary(), test)
		}
	}
}
