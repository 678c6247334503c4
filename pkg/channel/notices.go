package channel

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// fluxControllers holds, for each of Flux's kinds, the Deployment without which such an object does nothing.
var fluxControllers = map[schema.GroupKind]string{
	{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}:        "helm-controller",
	{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}: "kustomize-controller",
}

// fluxNotices returns a notice for each of Flux's controllers that the addons need but do not
// install. A user who is leaving Flux may expect channeld to do that controller's work.
func fluxNotices(addons []*Addon) (notices []string) {
	deployments := sets.New[string]()
	needs := map[string][]*manifest.Object{}
	for _, addon := range addons {
		for _, object := range addon.Objects {
			if object.Skip != "" {
				continue
			}
			if object.Group == "apps" && object.Kind == "Deployment" {
				deployments.Insert(object.Name)
			}
			if controller, needed := fluxControllers[object.GroupKind()]; needed {
				needs[controller] = append(needs[controller], object)
			}
		}
	}
	for controller, objects := range needs {
		if deployments.Has(controller) {
			continue
		}
		const message = "%s: %s needs Flux's %s in the cluster: channeld applies the object, and not what it describes"
		notice := fmt.Sprintf(message, objects[0].Position, objects[0].ID, controller)
		if len(objects) > 1 {
			notice += fmt.Sprintf(" (and so for %d more)", len(objects)-1)
		}
		notices = append(notices, notice)
	}
	return notices
}

// skipNotices returns a notice for each object that the source marks as not to be applied.
func skipNotices(addons []*Addon) (notices []string) {
	for _, addon := range addons {
		for _, object := range addon.Objects {
			if object.Skip != "" && object.Skip != spec.SkippedSecret {
				const message = "%s: %s is neither applied nor pruned: it is marked %s"
				notices = append(notices, fmt.Sprintf(message, object.Position, object.ID, object.Skip))
			}
		}
	}
	return notices
}

// noNamespaceNotices calls the function of each addon in notice with the addon's first object
// that needs a namespace and names none.
func noNamespaceNotices(c *Channel, notice map[*Addon]func(*manifest.Object) string) (notices []string) {
	if len(notice) == 0 {
		return nil
	}
	const noNamespace = "?" // No real namespace has this name.
	noticed := sets.New[*Addon]()
	for _, d := range c.Declarations(nil, noNamespace) {
		if notice[d.Addon] != nil && d.Namespace == noNamespace && d.Skip == "" && !noticed.Has(d.Addon) {
			noticed.Insert(d.Addon)
			notices = append(notices, notice[d.Addon](d.Object))
		}
	}
	return notices
}

// skipSecrets carries out Options.SkipSecrets, and returns a notice that says what is left out.
// Without a cluster nothing is compared or applied, so the Secrets can stay.
func skipSecrets(addons []*Addon, hasCluster bool) (notice string) {
	if !hasCluster {
		return spec.SkippedSecret + " has left out the values in encrypted files, and those of variables from Secrets"
	}
	var skipper secrets.Skipper
	for _, addon := range addons {
		skipper.Skip(addon.Objects)
	}
	return skipper.Notice()
}
