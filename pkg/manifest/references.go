package manifest

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/base/untyped"
)

// Reference points from one object to another object that the first one needs.
type Reference struct {
	// ID has no namespace if the target is in the namespace of the referring object.
	ID
	Optional bool
}

// Target returns the ID of the target, given the namespace of the referring object.
func (r Reference) Target(namespace string) ID {
	return r.InScope(!IsClass(r.GroupKind()), namespace)
}

var classes = []schema.GroupKind{
	StorageClass, VolumeAttributesClass, PriorityClass, RuntimeClass, IngressClass, GatewayClass,
}

// IsClass reports whether a kind is one of the cluster-scoped classes that objects refer to by name.
func IsClass(kind schema.GroupKind) bool { return slices.Contains(classes, kind) }

// References are recognized by the name of their field, at any depth and in any kind, because custom resources
// follow the same naming conventions as built-in kinds.
var (
	// nameFields hold the name of an object.
	nameFields = map[string]schema.GroupKind{
		"secretName":                Secret,
		"configMapName":             ConfigMap,
		"serviceAccount":            ServiceAccount,
		"serviceAccountName":        ServiceAccount,
		"storageClassName":          StorageClass,
		"volumeAttributesClassName": VolumeAttributesClass,
		"priorityClassName":         PriorityClass,
		"runtimeClassName":          RuntimeClass,
		"ingressClassName":          IngressClass,
		"gatewayClassName":          GatewayClass,

		"volume.beta.kubernetes.io/storage-class": StorageClass,
	}
	// objectFields hold a mapping with a name and an optional namespace, or a list of such mappings.
	objectFields = map[string]schema.GroupKind{
		"configMap":            ConfigMap,
		"configMapRef":         ConfigMap,
		"configMapKeyRef":      ConfigMap,
		"secret":               Secret,
		"secretRef":            Secret,
		"secretKeyRef":         Secret,
		"imagePullSecrets":     Secret,
		"nodePublishSecretRef": Secret,
		"certificateRefs":      Secret,
	}
)

// References returns the references in the decoded fields of an object of a kind.
func References(kind schema.GroupKind, fields map[string]any) []Reference {
	var found references
	annotations := untyped.Map(fields, "metadata", "annotations")
	switch {
	case kind == CRD:
		found.object(Service, untyped.Map(fields, "spec", "conversion", "webhook", "clientConfig", "service"))
	case kind == APIService:
		found.object(Service, untyped.Map(fields, "spec", "service"))
	case IsWebhookConfiguration(kind):
		for _, webhook := range untyped.List(fields, "webhooks") {
			found.object(Service, untyped.Map(webhook, "clientConfig", "service"))
		}
	case kind == Secret:
		// The token controller deletes a token when the token's account is deleted.
		found.object(ServiceAccount, map[string]any{"name": annotations[tokenAccountAnnotation]})
	case kind == ServiceAccount:
		found.walk("imagePullSecrets", fields["imagePullSecrets"])
	case kind == StorageClass:
		found.driverSecrets(untyped.Map(fields, "parameters"))
	case kind == PersistentVolumeClaim:
		found.walk("annotations", annotations)
		found.walk("spec", fields["spec"])
	case CanName(kind):
		found.walk("spec", fields["spec"])
	}
	return slices.Clip(found)
}

// CanName reports whether an object of a kind can have any References.
func CanName(kind schema.GroupKind) bool {
	return kind != ConfigMap && kind != Service && kind != Namespace && kind.Group != rbacGroup
}

type references []Reference

func (r *references) add(reference Reference) {
	if reference.Name != "" && !slices.Contains(*r, reference) {
		*r = append(*r, reference)
	}
}

func (r *references) object(kind schema.GroupKind, fields map[string]any) {
	id := NewID(kind, untyped.Text(fields, "namespace"), untyped.Name(fields))
	r.add(Reference{id, isTrue(fields["optional"])})
}

func (r *references) walk(field string, value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			r.walk(field, item)
		}
	case map[string]any:
		if kind, isReference := objectFields[field]; isReference {
			r.object(kind, value)
		}
		for key, child := range value {
			name, isText := child.(string)
			if !isText {
				r.walk(key, child)
			} else if kind, isReference := nameFields[key]; isReference {
				r.add(Reference{NewID(kind, "", name), isTrue(value["optional"])})
			}
		}
	}
}

// driverSecrets finds the credentials of a CSI driver among a StorageClass's parameters.
func (r *references) driverSecrets(parameters map[string]any) {
	for key, name := range parameters {
		if strings.HasSuffix(key, "-secret-name") {
			r.object(Secret, map[string]any{"name": name, "namespace": parameters[key+"space"]})
		}
	}
}
