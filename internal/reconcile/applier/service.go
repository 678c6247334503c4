package applier

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// AddressTaken reports whether the server has refused a Service because another Service has its node port or its
// cluster IP.
func AddressTaken(err error) bool {
	return slices.ContainsFunc(cluster.Causes(err), func(cause metav1.StatusCause) bool {
		return strings.Contains(cause.Message, "already allocated")
	})
}

// Displaces reports whether the only obstacle to a new Service is that an old Service has one of its addresses. The
// server allocates addresses before it validates, so Displaces makes a dry run without the shared addresses.
func Displaces(ctx context.Context, connection *live.Connection, replacement *manifest.Object, old manifest.ID) bool {
	var wanted corev1.Service
	if runtime.DefaultUnstructuredConverter.FromUnstructured(replacement.Unstructured().Object, &wanted) != nil {
		return false
	}
	holder, err := connection.Core.Services(old.Namespace).Get(ctx, old.Name, metav1.GetOptions{})
	if err != nil {
		return false
	}
	shares := false
	if slices.ContainsFunc(append(wanted.Spec.ClusterIPs, wanted.Spec.ClusterIP), func(ip string) bool {
		return ip != corev1.ClusterIPNone && slices.Contains(holder.Spec.ClusterIPs, ip)
	}) {
		shares, wanted.Spec.ClusterIP, wanted.Spec.ClusterIPs = true, "", nil
	}
	for i, port := range wanted.Spec.Ports {
		hasNodePort := func(held corev1.ServicePort) bool { return held.NodePort == port.NodePort }
		if port.NodePort != 0 && slices.ContainsFunc(holder.Spec.Ports, hasNodePort) {
			shares, wanted.Spec.Ports[i].NodePort = true, 0
		}
	}
	if port := wanted.Spec.HealthCheckNodePort; port != 0 && port == holder.Spec.HealthCheckNodePort {
		shares, wanted.Spec.HealthCheckNodePort = true, 0
	}
	if !shares {
		return false
	}
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	_, err = connection.Core.Services(wanted.Namespace).Create(ctx, &wanted, dryRun)
	return err == nil
}
