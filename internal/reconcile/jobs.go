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

// hasRun reports whether a self-removing Job has been started as it now is.
func (p *pass) hasRun(it *item) bool {
	return it.SelfRemoving && p.state.Jobs[it.Key()].Hash == p.jobHash(it)
}

// recordJobs remembers the self-removing Jobs that have been started.
func (p *pass) recordJobs(applied []*item) {
	jobs := map[string]record.Job{}
	maps.Copy(jobs, p.state.Jobs)
	maps.DeleteFunc(jobs, func(_ string, job record.Job) bool { return !p.frozen(job.Addon) })
	for _, it := range p.items {
		if !it.SelfRemoving {
			continue
		}
		hash := p.state.Jobs[it.Key()].Hash
		if it.settled() && (hash == "" || slices.Contains(applied, it)) {
			hash = p.jobHash(it)
		}
		if hash != "" {
			jobs[it.Key()] = record.Job{Addon: it.Addon.Label, Hash: hash}
		}
		// A webhook configuration that was made in this pass still lacks its certificate.
		p.result.Again = p.result.Again || it.ran && it.live == nil && hash != p.jobHash(it)
	}
	p.state.Jobs = jobs
}
