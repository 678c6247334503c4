package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/internal/health"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/manifest"
)

// NotEstablished is the Unready of a definition that discovery does not show yet.
// No watch tells when it does.
const NotEstablished = "is not established"

// staleFailure is for how long a controller may still report the failure of an
// object's last version, though it says that it has seen the new one.
const staleFailure = 3 * time.Second

// longestBetweenDiagnoses bounds the time for which a cause may be out of date.
const longestBetweenDiagnoses = 10 * time.Minute

// Diagnosis is what is known of why an object is unready. No watch tells of its
// Pods, so they are read when it fails, and otherwise ever more rarely.
type Diagnosis struct {
	health.Finding
	UID types.UID
	// Failed is the object's own word when it was last diagnosed.
	Failed bool
	// Since is when it was first seen to be unready, and Next when to look again.
	Since, Next time.Time
}

// NextDiagnosis returns an object's diagnosis as of now, and whether it is time to
// look. patience is how long a rollout may take before the first look.
func NextDiagnosis(previous *Diagnosis, object *live.Object, patience time.Duration, now time.Time) (next *Diagnosis, look bool) {
	if object == nil || object.Unready == "" || !health.CanDiagnose(object.GroupKind()) {
		return nil, false
	}
	d := Diagnosis{UID: object.UID, Since: now, Next: now.Add(patience)}
	isClaim := object.GroupKind() == manifest.PersistentVolumeClaim
	look = isClaim
	if previous != nil && previous.UID == object.UID {
		d, look = *previous, !previous.Next.After(now)
	}
	look = look || d.Failed != object.Failed
	if look {
		d.Failed = object.Failed
		d.Next = now.Add(min(max(now.Sub(d.Since), patience), longestBetweenDiagnoses))
	}
	// Until a controller has taken it up, a workload has no Pods to look at.
	return &d, look && (object.Observed || isClaim)
}

// withHealth says whether the object of a step that is as declared works.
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
		// A failure is reported once, so it waits for its cause.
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
