package cluster

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
func (c *Client) Patch(
	ctx context.Context, resource Resource, id manifest.ID,
	how types.PatchType, patch []byte, options metav1.PatchOptions,
) (metav1.Object, error) {
	if c.Metadata == nil {
		return c.Objects(resource, id.Namespace).Patch(ctx, id.Name, how, patch, options)
	}
	objects := c.Metadata.Resource(resource.GroupVersionResource).Namespace(id.Namespace)
	return objects.Patch(ctx, id.Name, how, patch, options)
}

// PatchMetadata patches an object's metadata as a field manager. Its errors
// quote no value of a Secret.
func (c *Client) PatchMetadata(ctx context.Context, id manifest.ID, patch MetadataPatch, manager string) error {
	resource, err := c.Locate(ctx, id.GroupKind())
	if err == nil {
		_, err = c.Patch(ctx, resource, id, types.MergePatchType, patch.JSON(), metav1.PatchOptions{FieldManager: manager})
	}
	return Explain(id, nil, err)
}

// Release removes channeld's marks from an object. channeld's entry in managedFields stays, and so do the values
// that channeld has applied.
func (c *Client) Release(ctx context.Context, object *Object) error {
	patch := MetadataPatch{
		UID:         object.UID,
		Labels:      map[string]*string{},
		Annotations: map[string]*string{},
	}
	for _, key := range manifest.MarkLabels {
		patch.Labels[key] = nil
	}
	for _, key := range manifest.MarkAnnotations {
		patch.Annotations[key] = nil
	}
	err := c.PatchMetadata(ctx, object.ID, patch, FieldManager)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
