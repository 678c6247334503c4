package rollback

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// testable returns the changes for which a dry run says what the apply would. The
// server cannot try an object against a definition, a Namespace or a webhook that it has not been given.
func testable(changes []plan.Step) []plan.Step {
	kinds, namespaces, admission := sets.New[schema.GroupKind](), sets.New[string](), false
	for _, s := range changes {
		switch {
		case s.Object.Defines != nil:
			kinds.Insert(s.Object.Defines.GroupKind)
		case s.Object.GroupKind() == manifest.Namespace:
			namespaces.Insert(s.Object.Name)
		case isAdmission(s):
			admission = true
		}
	}
	return slices.DeleteFunc(slices.Clone(changes), func(s plan.Step) bool {
		needsAnotherChange := kinds.Has(s.Object.GroupKind()) || namespaces.Has(s.Object.Namespace)
		return s.Object.Hook != nil || needsAnotherChange || admission && !isAdmission(s)
	})
}

func isAdmission(s plan.Step) bool { return s.Object.Group == "admissionregistration.k8s.io" }

// migration says how some changes of an addon may migrate data, or returns "".
func migration(addon *plan.Addon, changes []plan.Step, releases map[manifest.ReleaseKey]record.Release) string {
	for _, s := range changes {
		switch {
		case s.Object.GroupKind() == manifest.Job && s.Object.Hook == nil:
			return "it runs " + s.Object.String()
		case manifest.IsWorkload(s.Object.GroupKind()) && mountsClaim(s.Object.Object):
			return "it changes " + s.Object.String() + ", which mounts a claim"
		}
	}
	for _, release := range addon.Releases {
		recorded, installed := releases[release.Key]
		for _, hook := range release.Hooks {
			events := hook.Hook.Events
			onUpgrade := slices.Contains(events, manifest.PreUpgrade) || slices.Contains(events, manifest.PostUpgrade)
			if recorded.Run.Content != release.Content && hook.RunsToCompletion() && (onUpgrade || !installed) {
				return "it runs the hook " + hook.String()
			}
		}
	}
	return ""
}

func mountsClaim(workload *manifest.Object) bool {
	fields := workload.Unstructured().Object
	isClaim := func(volume any) bool { return untyped.Map(volume, "persistentVolumeClaim") != nil }
	return len(untyped.List(fields, "spec", "volumeClaimTemplates")) > 0 ||
		slices.ContainsFunc(untyped.List(fields, "spec", "template", "spec", "volumes"), isClaim)
}
