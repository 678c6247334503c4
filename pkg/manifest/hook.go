package manifest

import (
	"slices"
	"strconv"
	"strings"
)

const hookAnnotation = "helm.sh/hook"

// HookEvent is when a chart's hook runs.
type HookEvent string

// The events at which channeld runs hooks.
const (
	PreInstall  HookEvent = "pre-install"
	PostInstall HookEvent = "post-install"
	PreUpgrade  HookEvent = "pre-upgrade"
	PostUpgrade HookEvent = "post-upgrade"
)

// DeletePolicy is when a hook's object is deleted.
type DeletePolicy string

// Helm's policies.
const (
	BeforeHookCreation DeletePolicy = "before-hook-creation"
	HookSucceeded      DeletePolicy = "hook-succeeded"
	HookFailed         DeletePolicy = "hook-failed"
)

// Hook is what Helm's annotations say of an object.
type Hook struct {
	Events   []HookEvent
	Weight   int
	Policies []DeletePolicy
}

// InRelease returns a copy of the object as a part of the Helm release NAMESPACE/NAME.
// If it names no namespace, it gets the release's.
func (o *Object) InRelease(release ReleaseKey) *Object {
	placed := *o
	placed.Release, placed.Substituted = release, true
	if o.Namespace == "" {
		placed.Namespace = release.Namespace()
	}
	occasions, isHook := o.Annotations[hookAnnotation]
	if !isHook || o.Skip != "" {
		return &placed
	}
	hook := &Hook{Policies: lowerCaseList[DeletePolicy](o.Annotations["helm.sh/hook-delete-policy"])}
	if len(hook.Policies) == 0 {
		hook.Policies = []DeletePolicy{BeforeHookCreation}
	}
	hook.Weight, _ = strconv.Atoi(o.Annotations["helm.sh/hook-weight"]) // Helm too takes what is no number for 0
	hook.Events = slices.DeleteFunc(lowerCaseList[HookEvent](occasions), func(event HookEvent) bool {
		return !slices.Contains([]HookEvent{PreInstall, PostInstall, PreUpgrade, PostUpgrade}, event)
	})
	if len(hook.Events) == 0 {
		placed.Skip = Marker{hookAnnotation, occasions}.String()
	} else {
		placed.Hook, placed.SelfRemoving = hook, false
	}
	return &placed
}

func lowerCaseList[T ~string](list string) (items []T) {
	for _, item := range SplitList(list) {
		items = append(items, T(strings.ToLower(item)))
	}
	return items
}

// RunsToCompletion reports whether the objects of a kind succeed or fail once and for all.
func (id ID) RunsToCompletion() bool { return id.GroupKind() == Job || id.GroupKind() == Pod }
