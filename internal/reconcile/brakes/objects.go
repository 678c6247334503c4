package brakes

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// These brakes hold what a revert of the commit would not bring back.

func confirm(_ *situation, c pruner.Candidate) Hold {
	if marker := c.Marker(manifest.ConfirmMarkers); marker != "" {
		return Hold{Reason: "is marked " + marker + ", which asks for an approval"}
	}
	return Hold{}
}

// address holds a LoadBalancer Service that has an external address. A new Service would get a different address.
func address(s *situation, c pruner.Candidate) Hold {
	details := s.Details[c.ID]
	switch {
	case c.GroupKind() != manifest.Service:
	case details.Err != nil:
		return cannotTell(details.Err)
	case details.Address != "":
		reason := fmt.Sprintf("has the address %s, which would be lost", details.Address)
		return Hold{Reason: reason + pruner.AllowAdvice, Retry: true}
	}
	return Hold{}
}

var (
	// installers are the kinds that stand for a whole set of other objects.
	installers = []schema.GroupKind{
		{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"},
		{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"},
		{Group: "argoproj.io", Kind: "Application"},
		{Group: "helm.cattle.io", Kind: "HelmChart"},
	}
	// externalCategories are the API categories of Crossplane's and Cluster API's resources.
	externalCategories = []string{"managed", "composite", "claim", "cluster-api"}
)

// external holds an object whose finalizer would destroy things elsewhere.
func external(s *situation, c pruner.Candidate) Hold {
	resource, _ := s.Catalog.Find(c.GroupKind(), "") // The object was listed, so its kind is served.
	isExternal := slices.ContainsFunc(resource.Categories, func(category string) bool {
		return slices.Contains(externalCategories, category)
	})
	if len(c.Finalizers) > 0 && (isExternal || slices.Contains(installers, c.GroupKind())) {
		reason := fmt.Sprintf("has the finalizer %s, which would remove what it stands for", c.Finalizers[0])
		return Hold{Reason: reason + pruner.AllowAdvice}
	}
	return Hold{}
}

// critical holds a critical workload that leaves with no replacement, and also the other leftovers of its addon. If
// the cluster lost its DNS or its network, channeld could not fetch the commit that reverts the mistake.
func critical(s *situation, c pruner.Candidate) Hold {
	const advice = "check that the cluster can do without it"
	workload, leaves := s.criticalByAddon[c.Addon()]
	details := s.Details[workload]
	switch {
	case !leaves:
		return Hold{}
	case details.Err != nil:
		return cannotTell(details.Err)
	case workload == c.ID:
		return Hold{Reason: fmt.Sprintf("runs at priority %s, and nothing replaces it: %s", details.PriorityClass, advice)}
	}
	const format = "leaves with %s, which runs at priority %s and has no replacement: %s"
	return Hold{Reason: fmt.Sprintf(format, workload, details.PriorityClass, advice)}
}

func criticalByAddon(f *Facts, verdicts []pruner.Verdict) map[string]manifest.ID {
	isCritical := func(id manifest.ID) bool {
		details := f.Details[id]
		return details.Err != nil ||
			details.PriorityClass == "system-node-critical" ||
			details.PriorityClass == "system-cluster-critical"
	}
	found := map[string]manifest.ID{}
	for _, v := range slices.Backward(verdicts) {
		leaves := v.Decision == pruner.Deletable || v.Decision == pruner.Held
		criticalLeaves := leaves && manifest.IsWorkload(v.GroupKind()) && isCritical(v.ID)
		if criticalLeaves && !slices.ContainsFunc(Replacements(f, v.Candidate), isCritical) {
			found[v.Addon()] = v.ID
		}
	}
	return found
}

// unlistedResources holds any object that may be part of an operator, while a kind of custom resource cannot be
// listed.
func unlistedResources(s *situation, c pruner.Candidate) Hold {
	if !s.UnlistedResource.Empty() && manifest.StageOf(c.GroupKind()) < manifest.StageCustom {
		const format = "may be needed to finish deleting objects of kind %s, which cannot be listed: fix that"
		return Hold{Reason: fmt.Sprintf(format, s.UnlistedResource)}
	}
	return Hold{}
}
