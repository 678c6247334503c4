package health

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

const (
	// rolloutDeadline is the default progress deadline of a Deployment. It is used for the workloads that have no
	// deadline.
	rolloutDeadline = 10 * time.Minute
	// podsToRead limits the list of Pods, because a DaemonSet in a large cluster has thousands.
	podsToRead = 500
)

// Finding is what the Pods or the StorageClass of an unready object show about it.
type Finding struct {
	Cause string
	// Stuck is set if a workload has no progress deadline, and its Pods have been failing for longer than
	// rolloutDeadline.
	Stuck bool
	// Healthy is set if nothing is wrong after all.
	Healthy bool
}

// CanDiagnose reports whether Diagnose may find anything for a kind.
func CanDiagnose(kind schema.GroupKind) bool {
	return manifest.IsWorkload(kind) || kind == manifest.Job || kind == manifest.PersistentVolumeClaim
}

// Diagnose reads an unready object, and its Pods or its StorageClass.
func Diagnose(ctx context.Context, client *cluster.Client, id manifest.ID) (Finding, error) {
	object, err := client.GetWhole(ctx, id)
	if err != nil {
		return Finding{}, err
	}
	if id.GroupKind() == manifest.PersistentVolumeClaim {
		return diagnoseClaim(ctx, client, object)
	}
	pods, err := podsOf(ctx, client, object)
	return ofPods(id.GroupKind(), pods, time.Now()), err
}

// HasRunningPod reports whether an object is a Job with a running container. A Job whose Pod cannot start has begun
// no work that a delete could interrupt.
func HasRunningPod(ctx context.Context, client *cluster.Client, job *unstructured.Unstructured) (bool, error) {
	if job.GroupVersionKind().GroupKind() != manifest.Job || untyped.Int(job.Object, "status", "active") == 0 {
		return false, nil
	}
	pods, err := podsOf(ctx, client, job)
	if apierrors.IsForbidden(err) {
		return true, nil
	}
	isRunning := func(c corev1.ContainerStatus) bool { return c.State.Running != nil }
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodRunning || slices.ContainsFunc(pod.Status.InitContainerStatuses, isRunning)
	}), err
}

// dropMessages removes the messages of waiting containers, because they may quote a sensitive value such as the
// image.
func dropMessages(pods []corev1.Pod) {
	for _, pod := range pods {
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if c.State.Waiting != nil {
				c.State.Waiting.Message = ""
			}
		}
	}
}

// diagnoseClaim counts a claim as healthy if it is pending only because no Pod uses it yet.
func diagnoseClaim(ctx context.Context, client *cluster.Client, claim *unstructured.Unstructured) (Finding, error) {
	name := untyped.Text(claim.Object, "spec", "storageClassName")
	hasNode := claim.GetAnnotations()["volume.kubernetes.io/selected-node"] != ""
	hasVolume := untyped.Text(claim.Object, "spec", "volumeName") != ""
	if name == "" || hasNode || hasVolume {
		return Finding{}, nil
	}
	class, err := client.GetWhole(ctx, manifest.NewID(manifest.StorageClass, "", name))
	if apierrors.IsNotFound(err) {
		return Finding{Cause: "there is no StorageClass " + name}, nil
	} else if err != nil {
		return Finding{}, err
	}
	mode := storagev1.VolumeBindingMode(untyped.Text(class.Object, "volumeBindingMode"))
	return Finding{Healthy: mode == storagev1.VolumeBindingWaitForFirstConsumer}, nil
}

func podsOf(ctx context.Context, client *cluster.Client, workload *unstructured.Unstructured) ([]corev1.Pod, error) {
	var parsed struct {
		Spec struct {
			Selector *metav1.LabelSelector `json:"selector"`
		} `json:"spec"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(workload.Object, &parsed); err != nil {
		return nil, err
	}
	selector, err := metav1.LabelSelectorAsSelector(parsed.Spec.Selector)
	if err != nil {
		return nil, err
	}
	options := metav1.ListOptions{LabelSelector: selector.String(), Limit: podsToRead}
	resource := corev1.SchemeGroupVersion.WithResource("pods")
	listed, err := client.Dynamic.Resource(resource).Namespace(workload.GetNamespace()).List(ctx, options)
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(listed.UnstructuredContent(), &pods)
	if isSensitive(workload) {
		dropMessages(pods.Items)
	}
	return pods.Items, err
}

// ofPods reports on the newest Pod that is in trouble, because that Pod belongs to the latest rollout.
func ofPods(kind schema.GroupKind, pods []corev1.Pod, now time.Time) Finding {
	newestFirst := func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) }
	slices.SortStableFunc(pods, newestFirst)
	for _, pod := range pods {
		trouble, isOwn := troubleOf(pod)
		if trouble == "" || pod.DeletionTimestamp != nil {
			continue
		}
		noDeadline := kind == manifest.DaemonSet || kind == manifest.StatefulSet
		return Finding{
			Cause: "Pod " + pod.Name + ": " + trouble,
			Stuck: noDeadline && isOwn && now.Sub(pod.CreationTimestamp.Time) >= rolloutDeadline,
		}
	}
	return Finding{}
}

// troubleOf says what is wrong with a Pod, and whether the fault lies with the Pod and not with the cluster. It
// leaves out a container's termination message, which may hold anything.
func troubleOf(pod corev1.Pod) (trouble string, isOwn bool) {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, ended := c.State.Waiting, c.State.Terminated
		switch {
		case waiting != nil && waiting.Reason == "CrashLoopBackOff" && c.LastTerminationState.Terminated != nil:
			lastExit := exit(c.LastTerminationState.Terminated)
			return fmt.Sprintf("container %s is in CrashLoopBackOff, and %s", c.Name, lastExit), true
		case waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
			state := describe(metav1.Condition{Reason: waiting.Reason, Message: waiting.Message})
			return fmt.Sprintf("container %s is in %s", c.Name, state), true
		case ended != nil && ended.ExitCode != 0:
			return fmt.Sprintf("container %s %s", c.Name, exit(ended)), true
		case c.State.Running != nil && !c.Ready:
			trouble = fmt.Sprintf("container %s runs and is not ready", c.Name)
		}
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return describe(metav1.Condition{Reason: c.Reason, Message: c.Message}), false
		}
	}
	return trouble, false
}

func exit(ended *corev1.ContainerStateTerminated) string {
	return fmt.Sprintf("exited with %d (%s)", ended.ExitCode, ended.Reason)
}
