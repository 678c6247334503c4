package plan_test

import (
	"testing"
	"time"

	"channeld.io/channeld/internal/reconcile/plan"
)

// repairUntilPutOff lets object a drift until its repair has to wait.
func repairUntilPutOff(t *testing.T, s *scene, writer string) (repairs int, waiting plan.Step) {
	t.Helper()
	for ; repairs < 100; repairs++ {
		s.live["a"].Fields++
		s.live["a"].LastWriter = writer
		step := s.step("a")
		if step.Intent != plan.Repair {
			return repairs, step
		}
		s.remember("a", func(h *plan.History) { *h = h.AfterApply(step, s.live["a"], true, s.Now) })
	}
	t.Fatal("no repair was put off")
	return repairs, waiting
}

func TestRepairsArePutOffSoonerForAControllerThanForAPerson(t *testing.T) {
	for writer, want := range map[string]int{"operator": 5, "kubectl-edit": 30} {
		repairs, step := repairUntilPutOff(t, newScene(t, web(configMap("a"))), writer)
		if repairs != want || step.Blocker != plan.NeedsTime || !step.Until.Equal(noon.Add(time.Second)) {
			t.Errorf("%s gets %d repairs, want %d, and then %+v", writer, repairs, want, step)
		}
	}
}

func TestTheWaitBetweenRepairsDoublesUpToFiveMinutes(t *testing.T) {
	s := newScene(t, web(configMap("a")))
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300} {
		_, step := repairUntilPutOff(t, s, "operator")
		if got := step.Until.Sub(s.Now); got != seconds*time.Second {
			t.Fatalf("waits %s, want %s", got, seconds*time.Second)
		}
		s.Now = step.Until
	}
	s.Now = s.Now.Add(2 * time.Minute)
	if repairs, _ := repairUntilPutOff(t, s, "operator"); repairs != 5 {
		t.Errorf("after a calm, %d repairs are made at once, want 5", repairs)
	}
}

func TestOnlyRepairsArePutOff(t *testing.T) {
	fought := func(s *scene) { repairUntilPutOff(t, s, "operator") }
	checkSteps(t, web(configMap("a")), "a", map[string]stepCase{
		"a repair": {
			given:   fought,
			intent:  plan.Wait,
			blocker: plan.NeedsTime,
			reason:  "keeps being changed by operator",
		},
		"a new manifest": {given: all(fought, outdated("a")), intent: plan.Update},
		"a full pass":    {given: all(fought, fullPass), intent: plan.Repair},
	})
}
