package cluster

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/pkg/manifest"
)

// MetadataPatch is a merge patch of an object's metadata. A nil value removes a
// label or an annotation. UID and ResourceVersion, if set, are preconditions.
type MetadataPatch struct {
	UID             types.UID                   `json:"uid,omitempty"`
	ResourceVersion string                      `json:"resourceVersion,omitempty"`
	Labels          map[string]*string          `json:"labels,omitempty"`
	Annotations     map[string]*string          `json:"annotations,omitempty"`
	Finalizers      *[]string                   `json:"finalizers,omitempty"`
	ManagedFields   []metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
}

// JSON encodes the patch.
func (p MetadataPatch) JSON() []byte {
	encoded, err := json.Marshal(map[string]MetadataPatch{"metadata": p})
	if err != nil {
		panic("cluster: a metadata patch does not encode: " + err.Error())
	}
	return encoded
}

// Patch patches an object and returns its metadata as it then is.
func (c *Client) Patch(ctx context.Context, resource Resource, id manifest.ID, how types.PatchType, patch []byte, options metav1.PatchOptions) (metav1.Object, error) {
	if c.Metadata == nil {
		return c.Objects(resource, id.Namespace).Patch(ctx, id.Name, how, patch, options)
	}
	return c.Metadata.Resource(resource.GroupVersionResource).Namespace(id.Namespace).Patch(ctx, id.Name, how, patch, options)
}
