package reconcile

import (
	"maps"
	"slices"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// jobHash is what a self-removing Job runs once for: its content, and the
// identity of its addon's webhook configurations, into which such Jobs put a
// certificate.
func (p *pass) jobHash(job *item) string {
	parts := []string{job.Digest}
	for _, object := range job.Addon.Objects {
		if manifest.IsWebhookConfiguration(object.GroupKind()) {
			if webhook := p.cache.Object(object.InScope(false, "")); webhook != nil {
				parts = append(parts, string(webhook.UID))
			}
		}
	}
	slices.Sort(parts)
	return manifest.Hash(parts...)[:16]
}

// hasRun reports whether a self-removing Job has been started as it now is, or
// has been and there is no telling whether its webhooks are new.
func (p *pass) hasRun(it *item) bool {
	if !it.SelfRemoving {
		return false
	}
	hash := p.state.Jobs[it.Key()].Hash
	return hash == p.jobHash(it) || hash != "" && slices.ContainsFunc(slices.Collect(maps.Keys(p.unlisted)), manifest.IsWebhookConfiguration)
}

// recordJobs remembers the self-removing Jobs that have been started.
func (p *pass) recordJobs(applied []*item) {
	if p.state.Jobs == nil {
		p.state.Jobs = map[string]record.Job{}
	}
	for _, it := range p.items {
		if !it.SelfRemoving || !it.settled() {
			continue
		}
		job := record.Job{Addon: it.Addon.Label, Hash: p.state.Jobs[it.Key()].Hash}
		if job.Hash == "" || slices.Contains(applied, it) {
			job.Hash = p.jobHash(it)
		}
		p.state.Jobs[it.Key()] = job
		// A webhook configuration that was made in this pass still lacks its certificate.
		p.result.Again = p.result.Again || it.ran && it.live == nil && !p.hasRun(it)
	}
}

// forgetJobs drops the Jobs that are no longer declared. It waits for a full pass
// with nothing amiss, so that a gap in the source does not run them again.
func (p *pass) forgetJobs() {
	if !p.Full || p.result.Count(Failed, Held, Pending) > 0 {
		return
	}
	declared := map[string]bool{}
	for _, it := range p.items {
		declared[it.Key()] = it.SelfRemoving
	}
	maps.DeleteFunc(p.state.Jobs, func(key string, job record.Job) bool { return !declared[key] && !p.frozen(job.Addon) })
}
