package testcluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// FinishJobs marks the Pod of each Job as succeeded at once, until ctx ends. There is no kubelet to run the Pods.
func (c *Cluster) FinishJobs(ctx context.Context) {
	core := typedcorev1.NewForConfigOrDie(c.Config)
	for ctx.Err() == nil {
		pending, err := core.Pods("").Watch(ctx, metav1.ListOptions{
			LabelSelector: "batch.kubernetes.io/job-name",
			FieldSelector: "status.phase=Pending",
		})
		if err != nil {
			return
		}
		for event := range pending.ResultChan() {
			if pod, isPod := event.Object.(*corev1.Pod); isPod && event.Type == "ADDED" {
				// The Pod may be gone already.
				succeeded := []byte(`{"status":{"phase":"Succeeded"}}`)
				_, _ = core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, succeeded,
					metav1.PatchOptions{}, "status")
			}
		}
	}
}
