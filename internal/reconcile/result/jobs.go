package result

import (
	"maps"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
)

// StartedJobs returns the record's entries for the self-removing Jobs of a plan that have been started.
func StartedJobs(in *plan.Input, p plan.Plan) map[string]record.Job {
	jobs := map[string]record.Job{}
	for _, step := range p.Steps {
		if !step.Object.SelfRemoving || !step.AsDeclared() {
			continue
		}
		job := in.State.Jobs[step.Object.Key()]
		if job.Hash == "" || in.Memory[step.Object.ID].JobStarted {
			job.Hash, job.Failure = plan.JobHash(in, step.Object), ""
		} else if job.Addon != p.Label {
			job.Hash = plan.JobHash(in, step.Object)
		}
		job.Addon, job.Content = p.Label, plan.JobContent(step.Object)
		if step.Degraded {
			job.Failure = record.Shorten(step.Unready, record.LongReason)
		}
		jobs[step.Object.Key()] = job
	}
	return jobs
}

// WithoutOldJobs drops the Jobs that are no longer declared. The Jobs of frozen and overridden addons stay.
func WithoutOldJobs(in *plan.Input) map[string]record.Job {
	jobs := maps.Clone(in.State.Jobs)
	declared := map[string]bool{}
	for _, object := range in.Desired.Objects {
		if object.SelfRemoving {
			declared[object.Key()] = true
		}
	}
	maps.DeleteFunc(jobs, func(key string, job record.Job) bool {
		_, overridden := in.Desired.Overrides[job.Addon]
		return !declared[key] && !overridden && !in.Desired.Frozen(job.Addon, in.Controls, in.Now)
	})
	return jobs
}
