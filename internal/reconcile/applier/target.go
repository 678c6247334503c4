package applier

import (
	"context"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// target sends requests about one object to the API server.
type target struct {
	client   *cluster.Client
	resource cluster.Resource
	id       manifest.ID
	// dryRun sends every write as a dry run.
	dryRun bool
	// wholeReplies asks for the whole object in the reply to a write, and not only for its metadata.
	// A dry run always does so.
	wholeReplies bool
}

func (t target) objects() dynamic.ResourceInterface {
	return t.client.Objects(t.resource, t.id.Namespace)
}

func (t target) get(ctx context.Context) (*unstructured.Unstructured, error) {
	return t.objects().Get(ctx, t.id.Name, metav1.GetOptions{})
}

// getMetadata returns nil if the object does not exist.
func (t target) getMetadata(ctx context.Context) (metav1.Object, error) {
	return t.client.GetMetadata(ctx, t.resource, t.id)
}

func (t target) dryRunOption() []string {
	if t.dryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// tryUpdate returns the object as the server would store it, with its defaults. It stores nothing.
func (t target) tryUpdate(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return t.objects().Update(ctx, object, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
}

// apply sends a server-side apply. With force, it takes over the fields that other managers own.
func (t target) apply(ctx context.Context, body []byte, force bool) (metav1.Object, error) {
	// An apply refuses an unknown field whatever fieldValidation says. Any value but Ignore only makes the
	// server parse the body a second time to find repeated keys, which a parsed manifest cannot have.
	options := metav1.PatchOptions{Force: &force, FieldValidation: metav1.FieldValidationIgnore}
	return t.patch(ctx, types.ApplyYAMLPatchType, manifest.EscapeControls(body), options)
}

func (t target) patchMetadata(ctx context.Context, patch cluster.MetadataPatch) (metav1.Object, error) {
	return t.patch(ctx, types.MergePatchType, patch.JSON(), metav1.PatchOptions{})
}

func (t target) patch(
	ctx context.Context, how types.PatchType, body []byte, options metav1.PatchOptions,
) (metav1.Object, error) {
	options.FieldManager = cluster.FieldManager
	options.DryRun = t.dryRunOption()
	if t.dryRun || t.wholeReplies {
		return t.objects().Patch(ctx, t.id.Name, how, body, options)
	}
	return t.client.Patch(ctx, t.resource, t.id, how, body, options)
}

// managersEdit returns the new managedFields of an object, given the present ones.
type managersEdit func([]metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error)

// editManagers changes the object's managedFields, and sends the rest of patch in the same request.
func (t target) editManagers(ctx context.Context, patch cluster.MetadataPatch, edit managersEdit) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := t.getMetadata(ctx)
		if current == nil {
			return err
		}
		patch.ResourceVersion = current.GetResourceVersion()
		patch.ManagedFields, err = edit(current.GetManagedFields())
		if err != nil {
			return err
		}
		_, err = t.patchMetadata(ctx, patch)
		return err
	})
}

// unconvertible matches the refusals of a server that cannot convert an entry of managedFields.
var unconvertible = regexp.MustCompile(`invalid group/version|no corresponding type for|failed to convert` +
	`|^(?:failed to prune fields: )?\.\S+: field not declared in schema` +
	`|^errors:\s+\.\S+: field not declared`)

// repairVersions is a remedy for entries of managedFields that name an unusable API version. Either the CRD has
// dropped that version, or the version lacks a field of the manifest. The server then fails every apply.
func (t target) repairVersions(ctx context.Context, refusal error) (bool, error) {
	if !unconvertible.MatchString(refusal.Error()) {
		return false, nil
	}
	relabel := func(entries []metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, error) {
		for i := range entries {
			entries[i].APIVersion = t.resource.GroupVersion().String()
		}
		return entries, nil
	}
	return true, t.editManagers(ctx, cluster.MetadataPatch{}, relabel)
}
