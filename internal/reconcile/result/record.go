package result

import (
	"maps"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/pruner"
)

// Widen returns an addon's entry in the record, which may be nil so far, with every
// place where it has an object or is about to. Saved before the applies, it finds
// whatever they create after a crash at any instant. addon is nil if it has left.
func Widen(previous *record.Addon, label string, addon *plan.Addon, own []*live.Object) *record.Addon {
	next := record.Addon{Name: label, Left: true, Prune: &pruner.PruneSpec{Auto: true}}
	switch {
	case previous != nil:
		next = *previous
	case addon != nil:
		next.Prune = nil
	case len(own) == 0:
		return nil
	}
	if addon != nil {
		// An uninstall beside a daemon goes by Left, so it is saved before an addon that is back is applied.
		next.Name, next.Left = addon.Name, false
	}
	if addon != nil && addon.Usable() {
		next.Prune, next.Selector, next.DependsOn = addon.Prune, addon.Selector, addon.DependsOn
	}
	next.Kinds = places(next.Scope(), addon, own)
	return orPrevious(next, previous)
}

// Narrow returns the places where an addon has something left, and those of the
// kinds that cannot be listed.
func Narrow(previous *record.Addon, addon *plan.Addon, own []*live.Object, unlisted map[schema.GroupKind]error) map[string][]string {
	scope := live.Scope{}
	if len(unlisted) > 0 {
		scope = previous.Scope()
		for kind := range scope {
			if unlisted[kind] == nil {
				delete(scope, kind)
			}
		}
	}
	return places(scope, addon, own)
}

func places(scope live.Scope, addon *plan.Addon, own []*live.Object) map[string][]string {
	if addon != nil {
		scope.Merge(addon.Scope)
	}
	for _, object := range own {
		scope.Add(object.GroupKind(), object.Namespace)
	}
	if len(scope) == 0 {
		return nil
	}
	return record.KindsOf(scope)
}

// orPrevious keeps the pointer of an entry that has not changed, whose encoding is then reused.
func orPrevious(next record.Addon, previous *record.Addon) *record.Addon {
	if previous != nil && reflect.DeepEqual(next, *previous) {
		return previous
	}
	return &next
}

// Covered reports whether a saved record, which may be nil, would find a step's object again.
func Covered(saved *record.State, step plan.Step) bool {
	if saved == nil {
		return false
	}
	addon := saved.Addons[step.Object.Marks.Addon]
	_, knowsRelease := saved.Releases[step.Object.Release]
	return addon.Covers(step.Object.ID) && !addon.Left && (knowsRelease || step.Object.Release == "")
}

// Standing is all that an addon's entry in the record is made from.
type Standing struct {
	Summary
	// Pruned are the standing outcomes of its undeclared objects.
	Pruned []Outcome
	Kinds  map[string][]string
	// Digest and Unverified are those of plan.Memory.Digest.
	Digest     string
	Unverified []string

	Revision  string
	Suspended bool
	// Health is set if it was looked at, and Changed if the pass has applied something.
	Health, Changed bool
	// Quiet is set if the source has gone unedited for the prune delay.
	Quiet bool
	Now   time.Time
}

// Applied reports whether the cluster has all of the addon, as it is at the revision.
func (s Standing) Applied(recorded *record.Addon) bool {
	return s.Addon != nil && s.Addon.Usable() && !s.Addon.Loading && len(s.Addon.Unreachable) == 0 && !s.Suspended && !s.Withheld && s.StandIn == (plan.StandIn{}) &&
		len(s.Outstanding) == 0 && (s.Addon.KOps == nil || s.Addon.KOpsEntry() == recorded.KOps)
}

// NextAddon returns an addon's entry in the record, or nil if it has left for good.
func NextAddon(previous *record.Addon, s Standing) *record.Addon {
	if s.Addon == nil && len(s.Kinds) == 0 && !s.Suspended && Count(s.Pruned, Held, Pending, Failed, Terminating) == 0 {
		return nil
	}
	next := *previous
	next.Phase = phase(previous, s)
	next.Held = Count(s.Pruned, Held)
	next.Left = s.Addon == nil
	next.Kinds = s.Kinds
	next.Digest, next.Unverified = s.Digest, s.Unverified
	switch {
	case s.Addon == nil:
		next.Objects = 0
	case s.Addon.Err == nil:
		next.Objects = len(s.Addon.Objects)
	}
	if s.Applied(previous) {
		next.Revision = s.Revision
		if next.Content != s.Addon.Content {
			next.Content, next.Changed = s.Addon.Content, s.Now.UTC().Truncate(time.Second)
		}
	}
	if back := s.StandIn.Back; back != nil && len(s.Outstanding) == 0 && next.Content != back.To.Content {
		next.Content, next.Changed = back.To.Content, s.Now.UTC().Truncate(time.Second)
	}
	if back := s.StandIn.Back; back != nil {
		next.Revision = back.To.Revision
	}
	if next.Objects > 0 && s.Addon.Usable() && (s.Quiet || next.Form == "") {
		next.Form = string(s.Addon.Form)
	}
	return orPrevious(next, previous)
}

func phase(previous *record.Addon, s Standing) record.Phase {
	switch {
	case s.Suspended:
		return record.Suspended
	case s.StandIn.Back != nil:
		return record.RolledBack
	case Count(s.Outcomes, Failed)+Count(s.Pruned, Failed) > 0:
		return record.Failed
	case s.Addon == nil:
		return record.Leaving
	case s.Addon.Skipped != "":
		return record.Skipped
	case FailedHooks(s.Outcomes) > 0:
		return record.Degraded
	case Count(s.Outcomes, Waiting) > 0:
		return record.Waiting
	case s.Withheld || s.AsDeclared == 0 && Count(s.Outcomes, Suspended) > 0:
		return record.Suspended
	case Count(s.Outcomes, Degraded) > 0:
		return record.Degraded
	case s.Unhealthy != "":
		return record.Progressing
	case s.Health:
		return record.Ready
	case (previous.Phase == record.Ready || previous.Phase == record.Degraded) && !s.Changed && previous.Content == s.Addon.Content:
		return previous.Phase // nothing speaks against what a daemon last found
	}
	return record.Applied
}

// NextJobs returns the record's self-removing Jobs with those of a plan that have been started.
func NextJobs(in *plan.Input, p plan.Plan) map[string]record.Job {
	jobs := in.State.Jobs
	for _, step := range p.Steps {
		if !step.Object.SelfRemoving || !step.AsDeclared() {
			continue
		}
		key := step.Object.Key()
		job := jobs[key]
		if job.Hash == "" || in.Memory[step.Object.ID].JobStarted {
			job.Hash, job.Failure = plan.JobHash(in, step.Object), ""
		} else if job.Addon != p.Label {
			job.Hash = plan.JobHash(in, step.Object)
		}
		job.Addon, job.Content = p.Label, plan.JobContent(step.Object)
		if step.Degraded {
			job.Failure = record.Shorten(step.Unready, record.LongReason)
		}
		if job != jobs[key] {
			jobs = with(jobs, key, job)
		}
	}
	return jobs
}

// WithoutOldJobs drops the Jobs that are no longer declared, but those of frozen addons.
func WithoutOldJobs(in *plan.Input) map[string]record.Job {
	jobs := maps.Clone(in.State.Jobs)
	declared := map[string]bool{}
	for _, object := range in.Desired.Objects {
		if object.SelfRemoving {
			declared[object.Key()] = true
		}
	}
	maps.DeleteFunc(jobs, func(key string, job record.Job) bool {
		_, standsIn := in.Desired.StandIns[job.Addon]
		return !declared[key] && !standsIn && !in.Desired.Frozen(job.Addon, in.Controls, in.Now)
	})
	return jobs
}

func with(jobs map[string]record.Job, key string, job record.Job) map[string]record.Job {
	next := map[string]record.Job{}
	maps.Copy(next, jobs)
	next[key] = job
	return next
}
