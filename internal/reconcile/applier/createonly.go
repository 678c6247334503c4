package applier

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/pkg/manifest"
)

// patchMarks brings the marks of a create-only object up to date. It is no apply,
// which would remove the content that we own and do not send.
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
	// A value that somebody put on the live object is theirs, and stays.
	if value := a.Object.Annotations[manifest.PruneAnnotation]; value != "" {
		patch.Annotations[manifest.PruneAnnotation] = &value
	} else if a.Live.Annotations[manifest.HashAnnotation] == manifest.CreateOnlyHash(a.Live.Annotations) {
		patch.Annotations[manifest.PruneAnnotation] = nil
		patch.ResourceVersion = a.Live.ResourceVersion
	}
	return a.patch(ctx, types.MergePatchType, patch.JSON(), metav1.PatchOptions{})
}
