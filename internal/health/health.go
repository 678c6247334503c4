// Package health reads from an object's status whether the object works, and finds out why an object does not.
package health

import (
	"cmp"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/manifest"
)

// Status is an object's health. The zero value is healthy.
type Status struct {
	// Unready says why the object is not healthy.
	Unready string
	// Failed is set if the object will not become healthy unless somebody changes it.
	Failed bool
}

// readyConditions names the condition to check for the kinds that kstatus would call ready as soon as they exist.
var readyConditions = map[schema.GroupKind]string{
	manifest.APIService:   "Available",
	manifest.Gateway:      "Programmed",
	manifest.GatewayClass: "Accepted",
}

// Of returns an object's health.
func Of(object *unstructured.Unstructured) Status {
	kind := object.GroupVersionKind().GroupKind()
	if isSensitive(object) {
		object = withoutMessages(object)
	}
	wanted := cmp.Or(object.GetAnnotations()[manifest.ReadyWhenAnnotation], readyConditions[kind])
	switch {
	case kind == manifest.Namespace:
		return Status{Unready: whatRemains(object)}
	case wanted == manifest.ReadyAlways:
		return Status{}
	case wanted != "":
		return byCondition(object, wanted)
	}
	return byKstatus(withNumericGeneration(object))
}

func byKstatus(object *unstructured.Unstructured) Status {
	result, err := status.Compute(object)
	if err != nil {
		return Status{Unready: "its status cannot be read: say how with " + manifest.ReadyWhenAnnotation}
	}
	kind := object.GroupVersionKind().GroupKind()
	s := Status{Unready: cmp.Or(result.Message, string(result.Status)), Failed: result.Status == status.FailedStatus}
	switch {
	case kind == manifest.Pod && untyped.Text(object.Object, "status", "phase") == "Failed":
		return Status{Unready: "it has failed", Failed: true}
	case kind == manifest.Pod && isHook(object) && untyped.Text(object.Object, "status", "phase") != "Succeeded":
		return Status{Unready: "it has not finished" + ownCause(object)}
	case result.Status != status.CurrentStatus:
		s.Unready += ownCause(object)
		return s
	// kstatus calls a Job current once it has started, but whatever depends on a Job needs it to have completed.
	case kind == manifest.Job && untyped.Text(object.Object, "status", "completionTime") == "":
		return s
	}
	return Status{}
}

func isHook(object *unstructured.Unstructured) bool {
	return manifest.Marks{Hash: object.GetAnnotations()[manifest.HashAnnotation]}.IsHook()
}

func isSensitive(object *unstructured.Unstructured) bool {
	return object.GetAnnotations()[manifest.SensitiveAnnotation] != ""
}

// withoutMessages replaces the message of each condition with its reason, because controllers often quote the spec
// in messages.
func withoutMessages(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	for _, item := range untyped.List(object.Object, "status", "conditions") {
		if fields := untyped.Map(item); fields != nil {
			fields["message"] = fields["reason"]
		}
	}
	return object
}

// ownCause returns the cause that a workload's own conditions give. kstatus reports only a count of replicas.
func ownCause(object *unstructured.Unstructured) string {
	for _, name := range []string{"ReplicaFailure", "Failed"} {
		if c := condition(object, name); c.Status == metav1.ConditionTrue {
			return ": " + describe(c)
		}
	}
	return ""
}

func byCondition(object *unstructured.Unstructured, name string) Status {
	c := condition(object, name)
	observed := cmp.Or(c.ObservedGeneration, observedGeneration(object), object.GetGeneration())
	switch {
	case c.Status == "":
		return Status{Unready: "it has no condition " + name + " yet"}
	case observed < object.GetGeneration():
		return Status{Unready: "its condition " + name + " is that of an earlier version"}
	case c.Status != metav1.ConditionTrue:
		isStalled := condition(object, "Stalled").Status == metav1.ConditionTrue
		return Status{Unready: name + " is " + string(c.Status) + ": " + describe(c), Failed: isStalled}
	}
	return Status{}
}

// whatRemains says what keeps a Namespace terminating.
func whatRemains(namespace *unstructured.Unstructured) string {
	var messages []string
	for _, c := range conditions(namespace) {
		if c.Status == metav1.ConditionTrue && namespace.GetDeletionTimestamp() != nil {
			messages = append(messages, c.Message)
		}
	}
	return strings.Join(messages, "; ")
}

// withNumericGeneration converts an observedGeneration that a controller has written as a string, which kstatus
// refuses. A string that is not a number counts as the current generation.
func withNumericGeneration(object *unstructured.Unstructured) *unstructured.Unstructured {
	if untyped.Text(object.Object, "status", "observedGeneration") == "" {
		return object
	}
	mended := object.DeepCopy()
	generation := cmp.Or(observedGeneration(object), object.GetGeneration())
	_ = unstructured.SetNestedField(mended.Object, generation, "status", "observedGeneration") // status is a map
	return mended
}

// observedGeneration returns 0 if the status has none.
func observedGeneration(object *unstructured.Unstructured) int64 {
	// Some controllers write a string. It gives 0 if it is a hash and not a number.
	written, _ := strconv.ParseInt(untyped.Text(object.Object, "status", "observedGeneration"), 10, 32)
	return cmp.Or(untyped.Int(object.Object, "status", "observedGeneration"), written)
}

func conditions(object *unstructured.Unstructured) (all []metav1.Condition) {
	for _, item := range untyped.List(object.Object, "status", "conditions") {
		all = append(all, metav1.Condition{
			Type:               untyped.Text(item, "type"),
			Status:             metav1.ConditionStatus(untyped.Text(item, "status")),
			Reason:             untyped.Text(item, "reason"),
			Message:            untyped.Text(item, "message"),
			ObservedGeneration: untyped.Int(item, "observedGeneration"),
		})
	}
	return all
}

func condition(object *unstructured.Unstructured, name string) metav1.Condition {
	for _, c := range conditions(object) {
		if c.Type == name {
			return c
		}
	}
	return metav1.Condition{}
}

func describe(c metav1.Condition) string {
	if c.Message == c.Reason {
		c.Message = ""
	}
	return cmp.Or(strings.Trim(c.Reason+": "+c.Message, ": "), "no reason is given")
}
