// Package health tells whether an object works, from its status, and finds out why
// one does not.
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
	// Failed is set if it will not become so without a change.
	Failed bool
}

// readyConditions are for the kinds that kstatus would call ready as soon as they exist.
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
	case kind == manifest.Pod && text(object, "status", "phase") == "Failed":
		return Status{Unready: "it has failed", Failed: true}
	case kind == manifest.Pod && isHook(object) && text(object, "status", "phase") != "Succeeded":
		return Status{Unready: "it has not finished" + ownCause(object)}
	case result.Status != status.CurrentStatus:
		s.Unready += ownCause(object)
		return s
	// kstatus is content once a Job has started, but what depends on a Job needs it done.
	case kind == manifest.Job && text(object, "status", "completionTime") == "":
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

// withoutMessages leaves conditions only their reasons: controllers quote the spec freely.
func withoutMessages(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	for _, item := range untyped.List(object.Object, "status", "conditions") {
		if fields, isMap := item.(map[string]any); isMap {
			fields["message"] = fields["reason"]
		}
	}
	return object
}

// ownCause returns what a workload's own conditions add to kstatus's count of replicas.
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
		return Status{Unready: name + " is " + string(c.Status) + ": " + describe(c), Failed: condition(object, "Stalled").Status == metav1.ConditionTrue}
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

// withNumericGeneration is for the controllers that write observedGeneration as a
// string, which kstatus refuses. One that is no number says nothing.
func withNumericGeneration(object *unstructured.Unstructured) *unstructured.Unstructured {
	if text(object, "status", "observedGeneration") == "" {
		return object
	}
	mended := object.DeepCopy()
	generation := cmp.Or(observedGeneration(object), object.GetGeneration())
	_ = unstructured.SetNestedField(mended.Object, generation, "status", "observedGeneration") // status is a map
	return mended
}

// observedGeneration returns 0 if the status has none.
func observedGeneration(object *unstructured.Unstructured) int64 {
	number, _, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
	written, _ := strconv.ParseInt(text(object, "status", "observedGeneration"), 10, 32) // 0 for a hash
	return cmp.Or(number, written)
}

func conditions(object *unstructured.Unstructured) (all []metav1.Condition) {
	for _, item := range untyped.List(object.Object, "status", "conditions") {
		fields, _ := item.(map[string]any)
		c := &unstructured.Unstructured{Object: fields}
		generation, _ := fields["observedGeneration"].(int64)
		all = append(all, metav1.Condition{
			Type:               text(c, "type"),
			Status:             metav1.ConditionStatus(text(c, "status")),
			Reason:             text(c, "reason"),
			Message:            text(c, "message"),
			ObservedGeneration: generation,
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

func text(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}
