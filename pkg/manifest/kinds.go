package manifest

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	rbacGroup      = "rbac.authorization.k8s.io"
	admissionGroup = "admissionregistration.k8s.io"
)

// The kinds that channeld treats specially.
var (
	APIService            = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	Autoscaler            = schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}
	CRD                   = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	ClusterRole           = schema.GroupKind{Group: rbacGroup, Kind: "ClusterRole"}
	ClusterRoleBinding    = schema.GroupKind{Group: rbacGroup, Kind: "ClusterRoleBinding"}
	ConfigMap             = schema.GroupKind{Kind: "ConfigMap"}
	DaemonSet             = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	Deployment            = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	Endpoints             = schema.GroupKind{Kind: "Endpoints"}
	Gateway               = schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "Gateway"}
	GatewayClass          = schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "GatewayClass"}
	IngressClass          = schema.GroupKind{Group: "networking.k8s.io", Kind: "IngressClass"}
	Job                   = schema.GroupKind{Group: "batch", Kind: "Job"}
	Lease                 = schema.GroupKind{Group: "coordination.k8s.io", Kind: "Lease"}
	Namespace             = schema.GroupKind{Kind: "Namespace"}
	Node                  = schema.GroupKind{Kind: "Node"}
	PersistentVolume      = schema.GroupKind{Kind: "PersistentVolume"}
	PersistentVolumeClaim = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	Pod                   = schema.GroupKind{Kind: "Pod"}
	PriorityClass         = schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}
	RoleBinding           = schema.GroupKind{Group: rbacGroup, Kind: "RoleBinding"}
	RuntimeClass          = schema.GroupKind{Group: "node.k8s.io", Kind: "RuntimeClass"}
	Secret                = schema.GroupKind{Kind: "Secret"}
	Service               = schema.GroupKind{Kind: "Service"}
	ServiceAccount        = schema.GroupKind{Kind: "ServiceAccount"}
	StatefulSet           = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	StorageClass          = schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
	VolumeAttributesClass = schema.GroupKind{Group: "storage.k8s.io", Kind: "VolumeAttributesClass"}
)

var (
	replicationController = schema.GroupKind{Kind: "ReplicationController"}
	ingress               = schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}
)

// IsWorkload reports whether a kind keeps Pods running.
func IsWorkload(kind schema.GroupKind) bool {
	return kind == Deployment || kind == StatefulSet || kind == DaemonSet
}

// HasHealth reports whether an object of a kind can exist and still be unhealthy.
func HasHealth(kind schema.GroupKind) bool {
	others := []schema.GroupKind{Job, Pod, PersistentVolumeClaim, APIService}
	return kind.Group == "apps" || StageOf(kind) == StageCustom || slices.Contains(others, kind)
}

// tokenAccountAnnotation makes a Secret the token of a ServiceAccount.
const tokenAccountAnnotation = "kubernetes.io/service-account.name"

// Stage orders kinds. Objects are applied from the first stage to the last, and deleted in the opposite order.
type Stage int

// These are the stages. Bindings follow roles, because the server checks a binding against its role. Admission
// comes last, so that no webhook blocks the creation of its own backend.
const (
	StageDefinitions Stage = iota
	StageConfiguration
	StageBindings
	StageWorkloads
	StageCustom
	StageAdmission
	StageCount
)

var groupStages = map[string]Stage{
	"":                             StageConfiguration,
	rbacGroup:                      StageConfiguration,
	"certificates.k8s.io":          StageConfiguration,
	"coordination.k8s.io":          StageConfiguration,
	"discovery.k8s.io":             StageConfiguration,
	"events.k8s.io":                StageConfiguration,
	"flowcontrol.apiserver.k8s.io": StageConfiguration,
	"networking.k8s.io":            StageConfiguration,
	"node.k8s.io":                  StageConfiguration,
	"resource.k8s.io":              StageConfiguration,
	"scheduling.k8s.io":            StageConfiguration,
	"storage.k8s.io":               StageConfiguration,
	"apps":                         StageWorkloads,
	"autoscaling":                  StageWorkloads,
	"batch":                        StageWorkloads,
	"policy":                       StageWorkloads,
	admissionGroup:                 StageAdmission,
	"apiregistration.k8s.io":       StageAdmission,
}

// IsCustomGroup reports whether an API group is not built into Kubernetes.
func IsCustomGroup(group string) bool {
	_, builtIn := groupStages[group]
	return !builtIn && group != CRD.Group && group != "extensions"
}

// StageOf returns the stage of a kind.
func StageOf(kind schema.GroupKind) Stage {
	switch kind {
	case CRD, Namespace:
		return StageDefinitions
	case RoleBinding, ClusterRoleBinding:
		return StageBindings
	case Service, Pod, replicationController, ingress:
		return StageWorkloads
	}
	if stage, builtIn := groupStages[kind.Group]; builtIn {
		return stage
	}
	return StageCustom
}

// Stage returns the stage in which the object is applied.
func (o *Object) Stage() Stage {
	// The token controller deletes a token whose account does not exist yet.
	if o.GroupKind() == Secret && o.Annotations[tokenAccountAnnotation] != "" {
		return StageBindings
	}
	return StageOf(o.GroupKind())
}

// IsWebhookConfiguration reports whether the kind registers admission webhooks.
func IsWebhookConfiguration(kind schema.GroupKind) bool {
	return kind.Group == admissionGroup && strings.HasSuffix(kind.Kind, "WebhookConfiguration")
}

var clusterScoped = []string{
	"APIService", "CertificateSigningRequest", "ClusterRole", "ClusterRoleBinding", "ClusterTrustBundle",
	"CSIDriver", "CSINode", "CustomResourceDefinition", "DeviceClass", "FlowSchema", "IngressClass", "IPAddress",
	"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration", "Namespace", "Node",
	"PersistentVolume", "PriorityClass", "PriorityLevelConfiguration", "RuntimeClass", "ServiceCIDR", "StorageClass",
	"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	"VolumeAttachment", "VolumeAttributesClass",
}

// LikelyNamespaced guesses whether a kind is namespaced, for use when there is no cluster to ask. It is right for
// the built-in kinds, and assumes that all other kinds are namespaced.
func LikelyNamespaced(kind schema.GroupKind) bool {
	return StageOf(kind) == StageCustom || !slices.Contains(clusterScoped, kind.Kind)
}
