package applier

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/pkg/manifest"
)

// patchMarks updates the marks of a create-only object. It sends a merge patch, because an apply would remove the
// content that channeld owns and does not send.
func (a *attempt) patchMarks(ctx context.Context) (metav1.Object, error) {
	patch := a.releaseClaims()
	patch.UID = a.Live.UID
	for _, key := range manifest.MarkLabels {
		patch.Labels[key] = new(a.Object.Labels[key])
	}
	for _, key := range manifest.MarkAnnotations {
		if value, marked := a.Object.Annotations[key]; marked {
			patch.Annotations[key] = &value
		} else if a.Live.Annotations[key] != "" {
			patch.Annotations[key] = nil
		}
	}
	// Remove channeld.io/prune only if the last manifest has set it. A value that somebody has put on the live
	// object stays.
	if value := a.Object.Annotations[manifest.PruneAnnotation]; value != "" {
		patch.Annotations[manifest.PruneAnnotation] = &value
	} else if a.Live.Annotations[manifest.HashAnnotation] == manifest.CreateOnlyHash(a.Live.Annotations) {
		patch.Annotations[manifest.PruneAnnotation] = nil
		patch.ResourceVersion = a.Live.ResourceVersion
	}
	return a.target.patchMetadata(ctx, patch)
}
