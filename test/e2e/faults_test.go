package e2e

import (
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// refuse answers as the API server would.
func refuse(rw http.ResponseWriter, code int, message string) {
	answer := apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", "", 0, false).ErrStatus
	answer.TypeMeta, answer.Message = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, message
	if code == http.StatusGone {
		answer.Reason = metav1.StatusReasonExpired
	}
	rw.Header().Set("Content-Type", "application/json")
	rw.WriteHeader(code)
	_ = json.NewEncoder(rw).Encode(answer) // the client may have left
}
