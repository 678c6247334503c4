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

// Hook holds what Helm's hook annotations say about an object.
type Hook struct {
	Events   []HookEvent
	Weight   int
	Policies []DeletePolicy
}

// InRelease returns a copy of the object that belongs to a Helm release. An object that names no namespace gets the
// release's namespace.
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
	// A weight that is not a number counts as 0, as it does in Helm.
	hook.Weight, _ = strconv.Atoi(o.Annotations["helm.sh/hook-weight"])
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

// RunsToCompletion reports whether the object runs once, and then has succeeded or failed for good.
func (id ID) RunsToCompletion() bool { return id.GroupKind() == Job || id.GroupKind() == Pod }
