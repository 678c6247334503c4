package result_test

import (
	"fmt"
	"strings"
	"testing"

	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
)

func because(action result.Action, reason string) []result.Outcome {
	o := outcome(action, "a")
	o.Reason = reason
	return []result.Outcome{o}
}

func entry(outcomes ...result.Outcome) result.Entry {
	posted, _, _ := result.Entry{}.Post(outcomes, result.Posting{})
	return posted
}

func TestAProblemIsNewsOnceAlsoAcrossARestart(t *testing.T) {
	long := strings.Repeat("long ", record.LongReason)
	for name, test := range map[string]struct {
		first, second []result.Outcome
		known         bool
	}{
		"the same":             {because(result.Failed, "one"), because(result.Failed, "one"), true},
		"the same long one":    {because(result.Failed, long), because(result.Failed, long), true},
		"another reason":       {because(result.Failed, "one"), because(result.Failed, "two"), false},
		"another action":       {because(result.Held, "one"), because(result.Failed, "one"), false},
		"a rollout's next":     {because(result.Unready, "1 of 3"), because(result.Unready, "2 of 3"), true},
		"another object's":     {because(result.Unready, ""), []result.Outcome{outcome(result.Unready, "b")}, false},
		"after there was none": {nil, because(result.Failed, "one"), false},
	} {
		t.Run(name, func(t *testing.T) {
			running := result.Ledger{"web": entry(test.first...)}
			problems, _ := running.Sample()
			for i := range problems {
				problems[i].Reason = record.Shorten(problems[i].Reason, record.LongReason)
			}
			restarted := result.NewLedger(&record.State{Problems: problems})
			for when, ledger := range map[string]result.Ledger{"running": running, "restarted": restarted} {
				if _, marked, _ := ledger["web"].Post(test.second, result.Posting{}); marked[0].Known != test.known {
					t.Errorf("%s: known is %t", when, marked[0].Known)
				}
			}
		})
	}
}

func TestARolloutsWordingMayBeKept(t *testing.T) {
	for keep, want := range map[bool]string{true: "1 of 3", false: "2 of 3"} {
		before := entry(because(result.Unready, "1 of 3")...)
		next, _, outdated := before.Post(because(result.Unready, "2 of 3"), result.Posting{KeepWording: keep})
		problems, _ := result.Ledger{"web": next}.Sample()
		if !strings.HasSuffix(problems[0].Reason, want) || outdated != keep {
			t.Errorf("keeping it is %t: got %v, and outdated is %t", keep, problems, outdated)
		}
	}
}

func TestOneAddonsProblemsCrowdOutNoOthers(t *testing.T) {
	held := outcome(result.Held, "held")
	held.Cause = id("cause")
	many := []result.Outcome{held}
	for i := range record.MaxProblems {
		many = append(many, outcome(result.Failed, fmt.Sprint(i)))
	}
	ledger := result.Ledger{"a": entry(many...), "z": entry(outcome(result.Notice, "notice"), outcome(result.Held, "z"))}
	problems, omitted := ledger.Sample()
	var first []string
	for _, problem := range problems[:5] {
		first = append(first, problem.Object.Name)
	}
	if got := strings.Join(first, " "); got != "0 z held notice 1" || len(problems) != record.MaxProblems || omitted != 3 {
		t.Errorf("got %d problems that begin with %q, and %d omitted", len(problems), got, omitted)
	}
	if held, failed := ledger.Totals(); held != 2 || failed != record.MaxProblems {
		t.Errorf("counts %d held and %d failed", held, failed)
	}
	if causes := ledger.Causes(); len(causes) != 1 || causes[id("held")] != id("cause") {
		t.Errorf("the causes are %v", causes)
	}
}

func TestASuspendedAddonDoesNotListItsObjects(t *testing.T) {
	for suspended, want := range map[bool]int{true: 0, false: 1} {
		next, _, _ := result.Entry{}.Post(because(result.Suspended, ""), result.Posting{Suspended: suspended})
		if problems, _ := (result.Ledger{"web": next}).Sample(); len(problems) != want {
			t.Errorf("suspended is %t: got %v", suspended, problems)
		}
	}
}
