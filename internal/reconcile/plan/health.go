package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/internal/health"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/manifest"
)

// NotEstablished is the Step.Unready of a CRD that discovery does not show yet. No watch reports when discovery starts
// to show it.
const NotEstablished = "is not established"

// staleFailure is how long a controller may still report the failure of an object's previous version, even though the
// controller says that it has observed the new version.
const staleFailure = 3 * time.Second

// longestBetweenDiagnoses bounds the time for which a cause may be out of date.
const longestBetweenDiagnoses = 10 * time.Minute

// Diagnosis is what is known about why an object is unready. channeld does not watch Pods. It reads an object's Pods
// when the object fails, and otherwise at growing intervals.
type Diagnosis struct {
	health.Finding
	UID types.UID
	// Failed is whether the object's own status reported a failure at the last diagnosis.
	Failed bool
	// Since is when the object was first seen to be unready. Next is when to diagnose it again.
	Since, Next time.Time
}

// NextDiagnosis returns an object's diagnosis as of now, and whether it is time to diagnose the object again. timeout
// is how long a rollout may take before its first diagnosis.
func NextDiagnosis(
	previous *Diagnosis, object *live.Object, timeout time.Duration, now time.Time,
) (next *Diagnosis, due bool) {
	if object == nil || object.Unready == "" || !health.CanDiagnose(object.GroupKind()) {
		return nil, false
	}
	d := Diagnosis{UID: object.UID, Since: now, Next: now.Add(timeout)}
	isClaim := object.GroupKind() == manifest.PersistentVolumeClaim
	due = isClaim
	if previous != nil && previous.UID == object.UID {
		d, due = *previous, !previous.Next.After(now)
	}
	due = due || d.Failed != object.Failed
	if due {
		d.Failed = object.Failed
		d.Next = now.Add(min(max(now.Sub(d.Since), timeout), longestBetweenDiagnoses))
	}
	// A workload has no Pods to read until a controller has observed it.
	return &d, due && (object.Observed || isClaim)
}

// withHealth adds the object's health to a step whose object is as declared.
func withHealth(in *Input, s Step, history History) Step {
	switch {
	case s.Ran:
		s.Unready = jobFailure(in, s.Object, history)
		s.Degraded = s.Unready != ""
	case !in.Health:
	case !InEffect(in.Catalog, s.Object.Object):
		s.Unready = NotEstablished
	case s.Live.Failed && s.Live.GroupKind() != manifest.Job && in.Now.Before(history.Changed.Add(staleFailure)):
		s.Unready, s.Until = "is not ready: it has just been changed", history.Changed.Add(staleFailure)
	case s.Live.Unready != "":
		return withDiagnosis(s, history.Diagnosis)
	}
	return s
}

func withDiagnosis(s Step, d *Diagnosis) Step {
	if d == nil || d.UID != s.Live.UID {
		// A failure is reported only once, so the report waits until a diagnosis has found the cause.
		d = &Diagnosis{Failed: !health.CanDiagnose(s.Live.GroupKind())}
	}
	s.Until = d.Next
	if d.Healthy {
		return s
	}
	s.Degraded = s.Live.Failed && d.Failed || d.Stuck
	s.Unready = "is not ready: " + s.Live.Unready
	if s.Degraded {
		s.Unready = "has failed: " + s.Live.Unready
	}
	if d.Cause != "" {
		s.Unready += ": " + d.Cause
	}
	return s
}

// jobFailure says how a self-removing Job that is gone had failed, or returns "".
func jobFailure(in *Input, job *Object, history History) string {
	recorded := in.State.Jobs[job.Key()].Failure
	switch {
	case recorded != "" && !history.JobStarted:
		return recorded
	case history.JobFailure != "":
		return "has failed: " + history.JobFailure
	}
	return ""
}
