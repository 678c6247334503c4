package rollback

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/health"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// Condition is how an addon on trial is at one look.
type Condition int

// The conditions, from best to worst.
const (
	Healthy Condition = iota
	// Unknown is for a wait that is not the content's fault, or for what cannot be seen.
	Unknown
	Unhealthy
	Degraded
)

// Look is an addon's condition, and why.
type Look struct {
	Condition
	Cause string
	// Unready is set if a workload has yet to be ready, whoever's fault that is.
	Unready bool
	// Stage differs between two looks if anything has moved.
	Stage string
}

// Examination is what the Pods of an unready workload say.
type Examination struct {
	health.Trouble
	// Unready is what the workload itself said at the time.
	Unready string
}

// LookAt reads a plan that was made after the applies.
func LookAt(p plan.Plan, examined map[manifest.ID]Examination) Look {
	var look Look
	var stage []string
	for _, s := range p.Steps {
		condition, cause := conditionOf(s, examined[s.Object.ID])
		if condition > look.Condition {
			look.Condition, look.Cause = condition, s.Object.String()+" "+cause
		}
		look.Unready = look.Unready || condition == Unknown && s.Unready != ""
		if condition >= Unhealthy && s.Live != nil {
			stage = append(stage, s.Object.Key(), s.Live.Unready)
		}
	}
	look.Stage = manifest.Hash(stage...)
	return look
}

func conditionOf(s plan.Step, examined Examination) (Condition, string) {
	switch {
	case s.Intent == plan.Fail && (s.Blocker != plan.NeedsRetry || s.Failure != nil && s.Failure.NoNamespace):
		return Unhealthy, "cannot be applied: " + s.Reason
	case s.Outstanding() && !s.Degraded:
		return Unknown, ""
	case s.Unready == "":
		return Healthy, ""
	// Its controller may be down, or still catching up after an outage.
	case s.Live != nil && manifest.IsWorkload(s.Object.GroupKind()) && s.Live.Unseen:
		return Unknown, ""
	}
	cause := s.Unready
	if s.Live != nil && examined.Unready == s.Live.Unready {
		switch {
		case examined.OnlyOnLostNodes && examined.RunsElsewhere:
			return Healthy, ""
		case examined.OnlyOnLostNodes:
			return Unknown, ""
		case examined.Cause != "" && !strings.Contains(cause, ": Pod "):
			cause += ": " + examined.Cause
		}
	}
	if s.Degraded {
		return Degraded, cause
	}
	return Unhealthy, cause
}

// Stopwatch adds up how long a content has been seen to be unhealthy with no progress.
// It is not stored, so time in which nobody could look never counts.
type Stopwatch struct {
	stalled time.Duration
	// running is when the last look found it unhealthy, if it did.
	running time.Time
	// stages have all been seen before. Pods that crash again and again make no progress.
	stages sets.Set[string]
}

// longestTick is how often an unhealthy addon is looked at, at least.
const longestTick = 10 * time.Second

// Tick returns the time between two looks at an unhealthy addon.
func Tick(after time.Duration) time.Duration { return min(after/4, longestTick) }

// Verdict is what follows from a look.
type Verdict struct {
	Good bool
	// Bad says why, if it is.
	Bad          string
	HealthySince time.Time
	Stopwatch    Stopwatch
	// Next is when to look again, even if nothing changes.
	Next time.Time
}

// Judge takes in a look at a content on trial.
func Judge(r *record.Rollback, watch Stopwatch, look Look, now time.Time) Verdict {
	tick := Tick(r.After)
	if !watch.running.IsZero() && look.Condition != Unknown {
		watch.stalled += min(now.Sub(watch.running), 2*tick)
	}
	watch.running = time.Time{}
	switch look.Condition {
	case Unknown:
		return Verdict{HealthySince: r.Trial.HealthySince, Stopwatch: watch, Next: now.Add(tick)}
	case Healthy:
		since := r.Trial.HealthySince
		if since.IsZero() || since.After(now) {
			since = now.UTC().Truncate(time.Millisecond)
		}
		return Verdict{Good: !since.Add(r.After).After(now), HealthySince: since, Stopwatch: watch, Next: since.Add(r.After)}
	}

	watch.running = now
	if !watch.stages.Has(look.Stage) {
		watch.stalled, watch.stages = 0, watch.stages.Union(sets.New(look.Stage))
	}
	verdict := Verdict{Stopwatch: watch, Next: now.Add(tick)}
	switch {
	case look.Condition == Degraded:
		verdict.Bad = look.Cause
	case watch.stalled >= r.After:
		verdict.Bad = fmt.Sprintf("%s; it made no progress for %s", look.Cause, r.After)
	}
	return verdict
}
