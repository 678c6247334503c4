package testcluster

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"channeld.io/channeld/internal/health"
)

// These are the images that RunPods knows. Any other image cannot be pulled.
const (
	// A Pod with the image Works becomes ready, or succeeds if it belongs to a Job. A Pod with Crashes always fails.
	Works   = "works"
	Crashes = "crashes"
	// ReadsConfig works until one second after the Pod's ConfigMap gets the key BrokenKey.
	ReadsConfig = "reads-config"
	BrokenKey   = "broken"
)

// kubelet gives Pods the status that a real kubelet would give them.
type kubelet struct {
	core typedcorev1.CoreV1Interface
	// brokenSince holds, by Pod UID, the time at which the Pod's configuration was first seen broken.
	brokenSince map[types.UID]time.Time
}

// RunPods acts as the kubelets of a namespace until ctx ends. No Pod is bound to a node, so a deleted Pod goes at
// once. A DaemonSet's Pod for a node that is not ready never starts.
func (c *Cluster) RunPods(ctx context.Context, namespace string) {
	k := kubelet{typedcorev1.NewForConfigOrDie(c.Config), map[types.UID]time.Time{}}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		pods, err := k.core.Pods(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return
		}
		for _, pod := range pods.Items {
			if k.isOnLostNode(ctx, pod) {
				continue
			}
			status := k.statusOf(ctx, pod)
			was := pod.Status
			if status.Phase != was.Phase || len(was.Conditions) == 0 || status.Conditions[0].Status != was.Conditions[0].Status {
				pod.Status = status
				_, _ = k.core.Pods(pod.Namespace).UpdateStatus(ctx, &pod, metav1.UpdateOptions{}) // the next round tries again
			}
		}
	}, 100*time.Millisecond)
}

func (k kubelet) statusOf(ctx context.Context, pod corev1.Pod) corev1.PodStatus {
	image := pod.Spec.Containers[0].Image
	program, _, _ := strings.Cut(image, ":")
	works := program == Works || program == ReadsConfig && k.survives(ctx, pod)
	container := corev1.ContainerStatus{Name: pod.Spec.Containers[0].Name, Image: image}
	unready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	status := corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{unready}}
	failure := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error"}}
	isJob := pod.Labels["batch.kubernetes.io/job-name"] != ""
	switch {
	case isJob && works:
		status.Phase, container.State.Terminated = corev1.PodSucceeded, &corev1.ContainerStateTerminated{Reason: "Completed"}
	case isJob:
		status.Phase, container.State = corev1.PodFailed, failure
	case works:
		status.Conditions[0].Status = corev1.ConditionTrue
		container.Ready, container.State.Running = true, &corev1.ContainerStateRunning{}
	case program == Crashes || program == ReadsConfig:
		container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
		container.LastTerminationState = failure
	default:
		status.Phase, container.State.Waiting = corev1.PodPending, &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}
	}
	status.ContainerStatuses = []corev1.ContainerStatus{container}
	return status
}

func (k kubelet) isOnLostNode(ctx context.Context, pod corev1.Pod) bool {
	name := health.DaemonNode(pod)
	if name == "" {
		return false
	}
	node, err := k.core.Nodes().Get(ctx, name, metav1.GetOptions{})
	return err != nil || !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func (k kubelet) survives(ctx context.Context, pod corev1.Pod) bool {
	config, err := k.core.ConfigMaps(pod.Namespace).Get(ctx, pod.Spec.Volumes[0].ConfigMap.Name, metav1.GetOptions{})
	if err == nil && config.Data[BrokenKey] == "" {
		delete(k.brokenSince, pod.UID)
		return true
	}
	k.brokenSince[pod.UID] = cmp.Or(k.brokenSince[pod.UID], time.Now())
	return time.Since(k.brokenSince[pod.UID]) < time.Second
}
