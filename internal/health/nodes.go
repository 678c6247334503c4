package health

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Trouble is what a workload's Pods and their nodes show about why the workload is unready.
type Trouble struct {
	Cause string
	// OnlyOnLostNodes is set if every unready Pod is on a node that is unready or gone.
	OnlyOnLostNodes bool
	// RunsElsewhere is set if the workload has Pods on other nodes, and all of them are up to date.
	RunsElsewhere bool
}

// Examine reads an unready workload and its Pods. It then reads the nodes of the unready Pods, and stops at the
// first node that is ready.
func Examine(ctx context.Context, client *cluster.Client, id manifest.ID) (Trouble, error) {
	workload, pods, err := withPods(ctx, client, id)
	if err != nil {
		return Trouble{}, err
	}
	trouble, lost := Trouble{Cause: ofPods(id.GroupKind(), pods, time.Now()).Cause}, int64(0)
	for _, pod := range pods {
		if isReady(pod) && pod.DeletionTimestamp == nil {
			continue
		}
		if isLost, err := isOnLostNode(ctx, client, pod); !isLost {
			return trouble, err
		}
		lost++
	}
	number := func(keys ...string) int64 { return untyped.Int(workload.Object, keys...) }
	wanted := max(number("status", "desiredNumberScheduled"), number("spec", "replicas"))
	updated := max(number("status", "updatedNumberScheduled"), number("status", "updatedReplicas"))
	// A lost node does not explain a Pod that has never been created.
	trouble.OnlyOnLostNodes = lost > 0 && int64(len(pods)) >= min(wanted, podsToRead)
	trouble.RunsElsewhere = int64(len(pods)) > lost && updated+lost >= wanted
	return trouble, nil
}

func isReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func isOnLostNode(ctx context.Context, client *cluster.Client, pod corev1.Pod) (bool, error) {
	name := cmp.Or(pod.Spec.NodeName, DaemonNode(pod))
	if name == "" {
		return false, nil
	}
	node, err := client.GetWhole(ctx, manifest.NewID(manifest.Node, "", name))
	switch {
	case apierrors.IsNotFound(err):
		return true, nil
	case apierrors.IsForbidden(err):
		return false, nil
	case err != nil:
		return false, err
	}
	return condition(node, string(corev1.NodeReady)).Status != metav1.ConditionTrue, nil
}

// DaemonNode returns the node that a DaemonSet's Pod is for, before it is scheduled.
func DaemonNode(pod corev1.Pod) string {
	affinity := cmp.Or(cmp.Or(pod.Spec.Affinity, &corev1.Affinity{}).NodeAffinity, &corev1.NodeAffinity{})
	required := cmp.Or(affinity.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{})
	for _, term := range required.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// StuckPods returns the Pods that keep a StatefulSet from going back to an earlier template. The StatefulSet
// controller replaces a Pod only after the Pod has become ready, and these Pods never will.
func StuckPods(ctx context.Context, client *cluster.Client, id manifest.ID) ([]corev1.Pod, error) {
	set, pods, err := withPods(ctx, client, id)
	if err != nil {
		return nil, err
	}
	strategy := appsv1.StatefulSetUpdateStrategyType(untyped.Text(set.Object, "spec", "updateStrategy", "type"))
	if observedGeneration(set) != set.GetGeneration() || strategy == appsv1.OnDeleteStatefulSetStrategyType {
		return nil, nil
	}
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !isStuck(pod, set) }), nil
}

func isStuck(pod corev1.Pod, set *unstructured.Unstructured) bool {
	isActive := pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == corev1.PodPending
	if !isActive || isReady(pod) || pod.DeletionTimestamp != nil || !metav1.IsControlledBy(&pod, set) {
		return false
	}
	switch pod.Labels[appsv1.StatefulSetRevisionLabel] {
	case untyped.Text(set.Object, "status", "updateRevision"):
		return false
	case untyped.Text(set.Object, "status", "currentRevision"):
		_, isOwnFault := troubleOf(pod)
		return isOwnFault
	}
	return true
}

func withPods(
	ctx context.Context, client *cluster.Client, id manifest.ID,
) (*unstructured.Unstructured, []corev1.Pod, error) {
	workload, err := client.GetWhole(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	pods, err := podsOf(ctx, client, workload)
	return workload, pods, err
}
