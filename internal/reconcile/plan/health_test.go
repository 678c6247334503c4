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
	diagnosis, look := plan.NextDiagnosis(nil, object, time.Minute, now)
	if look {
		t.Error("a rollout that has just begun is looked into")
	}
	for _, minutes := range []time.Duration{1, 1, 2, 4, 8, 10, 10} {
		if got := diagnosis.Next.Sub(now); got != minutes*time.Minute {
			t.Fatalf("the next look is in %s, want %s", got, minutes*time.Minute)
		}
		now = diagnosis.Next
		diagnosis, look = plan.NextDiagnosis(diagnosis, object, time.Minute, now)
		if !look {
			t.Fatal("a look that is due is not taken")
		}
	}
}

func TestAFailureIsLookedIntoAtOnceAndHealthNever(t *testing.T) {
	object := unreadyDeployment()
	diagnosis, _ := plan.NextDiagnosis(nil, object, time.Minute, noon)
	object.Failed = true
	diagnosis, look := plan.NextDiagnosis(diagnosis, object, time.Minute, noon)
	if !look {
		t.Error("a failure waits for its cause")
	}
	object.Unready, object.Failed = "", false
	diagnosis, look = plan.NextDiagnosis(diagnosis, object, time.Minute, noon.Add(time.Hour))
	if look || diagnosis != nil {
		t.Errorf("a healthy object has the diagnosis %+v", diagnosis)
	}
}
