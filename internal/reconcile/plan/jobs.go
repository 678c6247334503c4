package plan

import (
	"slices"

	"channeld.io/channeld/pkg/manifest"
)

// JobHash is what a self-removing Job runs once for: its content, and the identity
// of its addon's webhook configurations, into which such Jobs put a certificate.
func JobHash(in *Input, job *Object) string {
	parts := []string{job.Digest}
	for _, object := range job.Addon.Objects {
		if manifest.IsWebhookConfiguration(object.GroupKind()) {
			if webhook := in.Live(object.InScope(false, "")); webhook != nil {
				parts = append(parts, string(webhook.UID))
			}
		}
	}
	slices.Sort(parts)
	return manifest.Hash(parts...)[:16]
}

// JobContent is record.Job.Content.
func JobContent(job *Object) string { return job.Digest[:8] }

// hasRun reports whether a self-removing Job has been started as it now is, or
// has been and there is no telling whether its webhooks are new.
func hasRun(in *Input, object *Object, history History) bool {
	if !object.SelfRemoving {
		return false
	}
	if history.JobStarted {
		return history.Applied.Hash == object.Marks.Hash
	}
	job := in.State.Jobs[object.Key()]
	// Another addon has other webhooks, which are not new for that.
	if job.Addon != object.Marks.Addon && job.Content == JobContent(object) {
		return true
	}
	recorded := job.Hash
	for kind := range in.Unlisted {
		if recorded != "" && manifest.IsWebhookConfiguration(kind) {
			return true
		}
	}
	return recorded == JobHash(in, object)
}
