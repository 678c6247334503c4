package brakes_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/pkg/pruner"
)

func uids(names ...types.UID) sets.Set[types.UID] { return sets.New(names...) }

func TestTheIDOfAHoldNeverChanges(t *testing.T) {
	for want, held := range map[string]brakes.Approvals{
		"":             {},
		"8fb20ef63ced": {Brakes: uids("b", "a")},
		"a2df6f998f6b": {Brakes: uids("b"), Operators: uids("a")},
	} {
		if got := held.ID(); got != want {
			t.Errorf("%v has the ID %q, want %q", held, got, want)
		}
	}
}

func TestAnApprovalReleasesOnlyWhatWasHeld(t *testing.T) {
	approved := newScene(leaving(11, 12)).decide(t, brakes.Approvals{}).Held()
	later := newScene(leaving(12, 13))
	if held := later.decide(t, approved).Held(); !held.Brakes.Equal(uids("c10")) {
		t.Errorf("holds %v, want only the object that has left since", held.Brakes)
	}
	if approved.Has("c10") || !approved.Has("c9") {
		t.Errorf("the approval is for %v", approved.Brakes)
	}
}

func TestAHoldThatPassesInAMomentAsksForNoApproval(t *testing.T) {
	decision := newScene(func(s *scene) { s.Busy = sets.New("web") }).decide(t, brakes.Approvals{})
	if decision.Verdicts[0].Decision != pruner.Held || decision.Held().ID() != "" {
		t.Errorf("got %s, with the hold %q", decision.Verdicts[0].Decision, decision.Held().ID())
	}
}

func TestAWaitForACustomResourceIsApprovedApartFromBrakes(t *testing.T) {
	s := newScene(brokenDNS)
	s.old.Decision = pruner.Deferred
	approved := s.decide(t, brakes.Approvals{}).Held()
	if !approved.Operators.Equal(uids("old")) || len(approved.Brakes) > 0 {
		t.Fatalf("got %v", approved)
	}
	s.old.Decision = pruner.Deletable
	if got := s.decide(t, approved).Verdicts[0].Decision; got != pruner.Held {
		t.Errorf("got %s, want it held by its brake", got)
	}
}

func TestApprovalsAddUpAndLapse(t *testing.T) {
	both := brakes.Approvals{Brakes: uids("a", "b")}.With(brakes.Approvals{Brakes: uids("c"), Operators: uids("d", "e")})
	if got := both.Only(uids("a", "c", "d")); !got.Brakes.Equal(uids("a", "c")) || !got.Operators.Equal(uids("d")) {
		t.Errorf("got %v", got)
	}
	if both.Only(uids("d")).Empty() || !both.Only(uids("z")).Empty() {
		t.Error("approvals must be empty just when none of their objects is left")
	}
}
