package applier

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// advise adds the way out to a refusal.
func (a *attempt) advise(refusal error, advice string) error {
	return fmt.Errorf("%w: %s", cluster.Explain(a.Object.ID, a.Object.Annotations, refusal), advice)
}

// adviceThatKeepsData is for an object that cannot be changed into the manifest's
// and whose deletion would be a loss. People follow advice, so it never tells how
// to have the object deleted.
func adviceThatKeepsData(declared, current *unstructured.Unstructured, loss string) string {
	size := func(claim *unstructured.Unstructured) string {
		value, _, _ := unstructured.NestedFieldNoCopy(claim.Object, "spec", "resources", "requests", "storage")
		return fmt.Sprint(value)
	}
	if current.GroupVersionKind().GroupKind() == manifest.PersistentVolumeClaim && size(declared) != size(current) {
		return fmt.Sprintf("it %s, and its size is %s: write that size in the manifest", loss, size(current))
	}
	return fmt.Sprintf("it %s, so it is not deleted and created again: undo the change, or declare a new object under another name", loss)
}

func isImmutable(cause metav1.StatusCause) bool {
	return strings.Contains(cause.Message, "immutable") || strings.Contains(cause.Message, "may not change")
}

// checkStoredVersions fails, as the server does, a definition that drops a version in
// which objects may still be stored.
func checkStoredVersions(declared *manifest.Object, current *unstructured.Unstructured) error {
	if declared.Defines == nil {
		return nil
	}
	stored, _, _ := unstructured.NestedStringSlice(current.Object, "status", "storedVersions")
	for _, version := range stored {
		if !slices.Contains(declared.Defines.Versions, version) {
			message := "it drops the version " + version + ", in which objects may still be stored: keep that version, with served: false, " +
				"until they have been written again and it has been taken out of status.storedVersions"
			return &apierrors.StatusError{ErrStatus: metav1.Status{Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid, Message: message}}
		}
	}
	return nil
}
