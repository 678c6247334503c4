package applier

import (
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// withAdvice adds to a refusal what the user can do about it.
func withAdvice(object *manifest.Object, refusal error, advice string) error {
	return fmt.Errorf("%w: %s", cluster.Explain(object.ID, object.Annotations, refusal), advice)
}

// adviceThatKeepsData is for an object that cannot be changed to match its manifest, and that holds data. People
// follow advice, so this advice never tells how to have the object deleted.
func adviceThatKeepsData(declared, current *unstructured.Unstructured, loss string) string {
	size := func(claim *unstructured.Unstructured) string {
		value, _, _ := unstructured.NestedFieldNoCopy(claim.Object, "spec", "resources", "requests", "storage")
		return fmt.Sprint(value)
	}
	if current.GroupVersionKind().GroupKind() == manifest.PersistentVolumeClaim && size(declared) != size(current) {
		return fmt.Sprintf("it %s, and its size is %s: write that size in the manifest", loss, size(current))
	}
	return "it " + loss + ", so it is not deleted and created again: " +
		"undo the change, or declare a new object under another name"
}

func isImmutable(cause metav1.StatusCause) bool {
	return strings.Contains(cause.Message, "immutable") || strings.Contains(cause.Message, "may not change")
}

// checkStoredVersions refuses a CRD that drops a version in which objects may still be stored.
// The server refuses such a CRD too, but gives no advice.
func checkStoredVersions(declared *manifest.Object, current *unstructured.Unstructured) error {
	stored, _, _ := unstructured.NestedStringSlice(current.Object, "status", "storedVersions")
	version, dropped := declared.Defines.DroppedVersion(stored...)
	if !dropped {
		return nil
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Code:   http.StatusUnprocessableEntity,
		Reason: metav1.StatusReasonInvalid,
		Message: "it drops the version " + version + ", in which objects may still be stored: " +
			"keep that version, with served: false, " +
			"until they have been written again and it has been taken out of status.storedVersions",
	}}
}
