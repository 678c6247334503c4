package plan_test

import (
	"testing"
	"time"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

func unreadyDeployment() *live.Object {
	object := &live.Object{Object: &cluster.Object{ID: manifest.NewID(manifest.Deployment, "web", "a"), UID: "1"}}
	object.Unready, object.Observed = "Available: 0/1", true
	return object
}

func TestPodsAreReadEverMoreRarely(t *testing.T) {
	object, now := unreadyDeployment(), noon
	diagnosis, isDue := plan.NextDiagnosis(nil, object, time.Minute, now)
	if isDue {
		t.Error("a rollout that has just begun is diagnosed")
	}
	for _, minutes := range []time.Duration{1, 1, 2, 4, 8, 10, 10} {
		if got := diagnosis.Next.Sub(now); got != minutes*time.Minute {
			t.Fatalf("the next diagnosis is in %s, want %s", got, minutes*time.Minute)
		}
		now = diagnosis.Next
		diagnosis, isDue = plan.NextDiagnosis(diagnosis, object, time.Minute, now)
		if !isDue {
			t.Fatal("a diagnosis that is due is not made")
		}
	}
}

func TestAFailureIsLookedIntoAtOnceAndHealthNever(t *testing.T) {
	object := unreadyDeployment()
	diagnosis, _ := plan.NextDiagnosis(nil, object, time.Minute, noon)
	object.Failed = true
	diagnosis, isDue := plan.NextDiagnosis(diagnosis, object, time.Minute, noon)
	if !isDue {
		t.Error("a failure waits for its cause")
	}
	object.Unready, object.Failed = "", false
	diagnosis, isDue = plan.NextDiagnosis(diagnosis, object, time.Minute, noon.Add(time.Hour))
	if isDue || diagnosis != nil {
		t.Errorf("a healthy object has the diagnosis %+v", diagnosis)
	}
}
