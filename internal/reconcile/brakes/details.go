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

// Details are the parts of an object's content that the brakes need.
type Details struct {
	// Simulated is set for an object that only a dry run has created. Its health is unknown.
	Simulated bool
	// Address is the external address of a LoadBalancer Service.
	Address string

	PriorityClass string
	// HostUses are the resources of a node that only one workload can use at a time, such as a host port. Claims are the
	// PersistentVolumeClaims that the workload mounts.
	HostUses []string
	Claims   []manifest.ID
	// Unready says why a replacement is not healthy.
	Unready string

	// SingleNode is set for a claim that only one node can mount.
	SingleNode bool

	// Err is set if the object could not be read.
	Err error
}

// NeedsDetails reports whether the brakes need the content of the candidates of a kind.
func NeedsDetails(kind schema.GroupKind) bool {
	return kind == manifest.Service || manifest.IsWorkload(kind)
}

// DetailsOf returns the details of a Service, a workload or a claim. It does not set Unready.
func DetailsOf(object *unstructured.Unstructured) Details {
	switch object.GroupVersionKind().GroupKind() {
	case manifest.Service:
		return serviceDetails(object)
	case manifest.PersistentVolumeClaim:
		modes, _, _ := unstructured.NestedStringSlice(object.Object, "spec", "accessModes")
		if len(modes) != 1 {
			return Details{}
		}
		mode := corev1.PersistentVolumeAccessMode(modes[0])
		return Details{SingleNode: mode == corev1.ReadWriteOnce || mode == corev1.ReadWriteOncePod}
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
				number, protocol := cmp.Or(port.HostPort, port.ContainerPort), cmp.Or(port.Protocol, corev1.ProtocolTCP)
				details.HostUses = append(details.HostUses, fmt.Sprintf("host port %d/%s", number, protocol))
			}
		}
	}
	for _, volume := range pod.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			id := manifest.NewID(manifest.PersistentVolumeClaim, workload.GetNamespace(), claim.ClaimName)
			details.Claims = append(details.Claims, id)
		}
	}
	return details
}
