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

// condition is how an addon on trial is at one health check.
type condition int

// The conditions, from best to worst.
const (
	healthy condition = iota
	// unknown is for a wait that is not the content's fault, and for what cannot be seen.
	unknown
	unhealthy
	degraded
)

// healthCheck is an addon's condition at one moment, and the cause of that condition.
type healthCheck struct {
	condition condition
	cause     string
	// unready is set if a workload has yet to be ready, whoever's fault that is.
	unready bool
	// stage differs between two checks if the rollout has moved.
	stage string
}

// examination is what the Pods of an unready workload say.
type examination struct {
	health.Trouble
	// unready is what the workload itself said when its Pods were read.
	unready string
}

// checkHealth sums up the steps of a plan that was made after the applies.
func checkHealth(steps []plan.Step, examined map[manifest.ID]examination) (check healthCheck) {
	var stage []string
	for _, s := range steps {
		condition, cause := conditionOf(s, examined[s.Object.ID])
		if condition > check.condition {
			check.condition, check.cause = condition, s.Object.String()+" "+cause
		}
		check.unready = check.unready || condition == unknown && s.Unready != ""
		if condition >= unhealthy && s.Live != nil {
			stage = append(stage, s.Object.Key(), s.Live.Unready)
		}
	}
	check.stage = manifest.Hash(stage...)
	return check
}

// asLive returns a step for each live object that is not ready, whatever the plan intends for that object.
func asLive(planned []plan.Step) (steps []plan.Step) {
	for _, s := range planned {
		if s.Live != nil && s.Live.Unready != "" && s.Object.Hook == nil {
			unready := "is not ready: " + s.Live.Unready
			steps = append(steps, plan.Step{Object: s.Object, Live: s.Live, Unready: unready, Degraded: s.Live.Failed})
		}
	}
	return steps
}

func conditionOf(s plan.Step, examined examination) (_ condition, cause string) {
	switch {
	case s.Intent == plan.Fail && (s.Blocker != plan.NeedsRetry || s.Failure != nil && s.Failure.NoNamespace):
		return unhealthy, "cannot be applied: " + s.Reason
	case s.Outstanding() && !s.Degraded:
		return unknown, ""
	case s.Unready == "":
		return healthy, ""
	// The workload's controller may be down, or may still be catching up after an outage.
	case s.Live != nil && manifest.IsWorkload(s.Object.GroupKind()) && s.Live.Unseen:
		return unknown, ""
	}
	cause = s.Unready
	if s.Live != nil && examined.unready == s.Live.Unready {
		switch {
		case examined.OnlyOnLostNodes && examined.RunsElsewhere:
			return healthy, ""
		case examined.OnlyOnLostNodes:
			return unknown, ""
		case examined.Cause != "" && !strings.Contains(cause, ": Pod "):
			cause += ": " + examined.Cause
		}
	}
	if s.Degraded {
		return degraded, cause
	}
	return unhealthy, cause
}

// stopwatch adds up how long a content has been seen to be unhealthy with no progress. It is not stored, so time in
// which nobody could see the cluster never counts.
type stopwatch struct {
	stalled time.Duration
	// running is when the last check found the content unhealthy. It is zero if that check did not.
	running time.Time
	// stages are all the stages that have been seen. Pods that crash again and again only repeat them.
	stages sets.Set[string]
}

// longestTick bounds the time between two checks of an unhealthy addon.
const longestTick = 10 * time.Second

// tickOf returns the time between two checks of an unhealthy addon, for a trial of some length.
func tickOf(length time.Duration) time.Duration { return min(length/4, longestTick) }

// verdict is what follows from a health check.
type verdict struct {
	good bool
	// bad says why the content is bad. It is empty if the content is not.
	bad          string
	healthySince time.Time
	stopwatch    stopwatch
	// next is when to check again, even if nothing changes.
	next time.Time
}

// judge takes in one health check of a content on trial.
func judge(r *record.Rollback, watch stopwatch, check healthCheck, now time.Time) verdict {
	tick := tickOf(r.After)
	if !watch.running.IsZero() && check.condition != unknown {
		watch.stalled += min(now.Sub(watch.running), 2*tick)
	}
	watch.running = time.Time{}
	since := r.Trial.HealthySince
	if check.condition == unknown {
		return verdict{healthySince: since, stopwatch: watch, next: now.Add(tick)}
	}
	if check.condition == healthy {
		if since.IsZero() || since.After(now) {
			since = now.UTC().Truncate(time.Millisecond)
		}
		goodAt := since.Add(r.After)
		return verdict{good: !goodAt.After(now), healthySince: since, stopwatch: watch, next: goodAt}
	}

	watch.running = now
	if !watch.stages.Has(check.stage) {
		watch.stalled, watch.stages = 0, watch.stages.Union(sets.New(check.stage))
	}
	v := verdict{stopwatch: watch, next: now.Add(tick)}
	switch {
	case check.condition == degraded:
		v.bad = check.cause
	case watch.stalled >= r.After:
		v.bad = fmt.Sprintf("%s; it made no progress for %s", check.cause, r.After)
	}
	return v
}
