package brakes

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/manifest"
)

// Details are what the brakes need of an object's content.
type Details struct {
	// Simulated is set for what a dry run has made, whose health nobody knows.
	Simulated bool
	// Address is that of a LoadBalancer Service.
	Address string

	PriorityClass string
	// HostUses are what a workload takes of its node that no other can have at the
	// same time, and Claims the claims that it mounts.
	HostUses []string
	Claims   []manifest.ID
	// Unready says why a replacement is not healthy.
	Unready string

	// SingleNode is set for a claim that only one node can mount.
	SingleNode bool

	// Err is set if the object could not be read.
	Err error
}

// NeedsDetails reports whether the brakes look at the content of a kind's candidates.
func NeedsDetails(kind schema.GroupKind) bool {
	return kind == manifest.Service || manifest.IsWorkload(kind)
}

// DetailsOf returns those of a Service, a workload or a claim, without its health.
func DetailsOf(object *unstructured.Unstructured) Details {
	switch object.GroupVersionKind().GroupKind() {
	case manifest.Service:
		return serviceDetails(object)
	case manifest.PersistentVolumeClaim:
		modes, _, _ := unstructured.NestedStringSlice(object.Object, "spec", "accessModes")
		return Details{SingleNode: len(modes) == 1 && (modes[0] == string(corev1.ReadWriteOnce) || modes[0] == string(corev1.ReadWriteOncePod))}
	}
	return workloadDetails(object)
}

func serviceDetails(service *unstructured.Unstructured) Details {
	kind, _, _ := unstructured.NestedString(service.Object, "spec", "type")
	points, _, _ := unstructured.NestedSlice(service.Object, "status", "loadBalancer", "ingress")
	if kind != string(corev1.ServiceTypeLoadBalancer) || len(points) == 0 {
		return Details{}
	}
	first, _ := points[0].(map[string]any)
	ip, _ := first["ip"].(string)
	hostname, _ := first["hostname"].(string)
	return Details{Address: cmp.Or(ip, hostname)}
}

func workloadDetails(workload *unstructured.Unstructured) Details {
	fields := untyped.Map(workload.Object, "spec", "template", "spec")
	var pod corev1.PodSpec
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &pod); err != nil {
		return Details{Err: err}
	}
	details := Details{PriorityClass: pod.PriorityClassName}
	if pod.HostNetwork {
		details.HostUses = append(details.HostUses, "the host's network")
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, port := range container.Ports {
			// On the host's network, a container's ports are the host's.
			if port.HostPort != 0 || pod.HostNetwork {
				use := fmt.Sprintf("host port %d/%s", cmp.Or(port.HostPort, port.ContainerPort), cmp.Or(port.Protocol, corev1.ProtocolTCP))
				details.HostUses = append(details.HostUses, use)
			}
		}
	}
	for _, volume := range pod.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			details.Claims = append(details.Claims, manifest.NewID(manifest.PersistentVolumeClaim, workload.GetNamespace(), claim.ClaimName))
		}
	}
	return details
}
