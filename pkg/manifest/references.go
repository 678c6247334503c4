package manifest

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/base/untyped"
)

// Reference is one object's naming of another that it cannot work without.
type Reference struct {
	// ID has no namespace where the reference means the naming object's own.
	ID
	Optional bool
}

// Target returns the object that is named by one in a namespace.
func (r Reference) Target(namespace string) ID {
	return r.InScope(!IsClass(r.GroupKind()), namespace)
}

// IsClass reports whether a kind is one of the cluster-wide classes that objects name.
func IsClass(kind schema.GroupKind) bool {
	return slices.Contains([]schema.GroupKind{StorageClass, VolumeAttributesClass, PriorityClass, RuntimeClass, IngressClass, GatewayClass}, kind)
}

// Custom resources follow the API's conventions, so a field's name is looked for
// at any depth and in any kind.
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
	// objectFields hold, or list, a mapping with a name and perhaps a namespace.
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

// References returns what an object of a kind names, from its decoded fields.
func References(kind schema.GroupKind, fields map[string]any) []Reference {
	var found references
	annotations := untyped.Map(fields, "metadata", "annotations")
	switch {
	case kind == CRD:
		found.object(Service, untyped.Map(fields, "spec", "conversion", "webhook", "clientConfig", "service"))
	case kind == APIService:
		found.object(Service, untyped.Map(fields, "spec", "service"))
	case IsWebhookConfiguration(kind):
		webhooks, _ := fields["webhooks"].([]any)
		for _, item := range webhooks {
			webhook, _ := item.(map[string]any)
			found.object(Service, untyped.Map(webhook, "clientConfig", "service"))
		}
	case kind == Secret: // the token controller deletes a token with its account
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

// CanName reports whether References can find any in an object of a kind.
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
	name, _ := fields["name"].(string)
	namespace, _ := fields["namespace"].(string)
	r.add(Reference{NewID(kind, namespace, name), isTrue(fields["optional"])})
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
