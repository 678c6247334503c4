package plan

import (
	"slices"

	"channeld.io/channeld/pkg/manifest"
)

// JobHash returns the hash for which a self-removing Job runs once. The hash covers the Job's content and the UIDs of
// its addon's webhook configurations. Such Jobs often put a certificate into a webhook configuration, so they must run
// again when the configuration is recreated.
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

// JobContent returns the value for record.Job.Content.
func JobContent(job *Object) string { return job.Digest[:8] }

// hasRun reports whether a self-removing Job has already been started with its current JobHash. If the webhook
// configurations cannot be listed, any earlier start counts.
func hasRun(in *Input, object *Object, history History) bool {
	if !object.SelfRemoving {
		return false
	}
	if history.JobStarted {
		return history.Applied.Hash == object.Marks.Hash
	}
	job := in.State.Jobs[object.Key()]
	// A Job that has only moved to another addon does not run again, although that addon has other webhooks.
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
