package cluster

import (
	"fmt"
	"slices"
	"strings"
)

// Tool is another program that applies objects and marks them as its own.
type Tool struct {
	// Unit is what the tool calls a set of objects: "Helm release".
	Unit string
	// Keys are the labels and annotations that hold the name of the set.
	Keys []string
	// Manager is the tool's field manager. It is set only if that manager alone proves that the tool owns an
	// object.
	Manager string
	// Contests is set if channeld adopts the tool's objects only when the user asks it to.
	Contests bool
}

// tools are the tools that channeld knows. None is recognized by app.kubernetes.io/managed-by, because every
// rendered chart has that label, even if it belongs to no release.
var tools = []Tool{
	{Unit: "Helm release", Keys: []string{"meta.helm.sh/release-name", "meta.helm.sh/release-namespace"}, Contests: true},
	{
		Unit:     "Argo CD application",
		Keys:     []string{"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"},
		Manager:  "argocd-controller",
		Contests: true,
	},
	{
		Unit: "Flux Kustomization",
		Keys: []string{"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace"},
	},
	{
		Unit:     "Flux HelmRelease",
		Keys:     []string{"helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace"},
		Contests: true,
	},
	{Unit: "kapp application", Keys: []string{"kapp.k14s.io/app"}},
	{Unit: "kubectl ApplySet", Keys: []string{"applyset.kubernetes.io/part-of"}},
	{Unit: "cli-utils inventory", Keys: []string{"config.k8s.io/owning-inventory"}},
	{Unit: "Gardener ManagedResource", Keys: []string{"resources.gardener.cloud/origin"}},
}

// Claim says that another tool has marked an object as its own.
type Claim struct {
	Tool
	Name string
}

func (c Claim) String() string {
	if c.Name == "" {
		return "an " + c.Unit
	}
	return fmt.Sprintf("%s %q", c.Unit, c.Name)
}

// Claims returns the claims of other tools on the object.
func (o *Object) Claims() []Claim {
	var claims []Claim
	for _, tool := range tools {
		if name := o.firstMark(tool.Keys); name != "" {
			// In Argo CD's tracking ID, the name of the object follows the name of the application.
			name, _, _ = strings.Cut(name, ":")
			claims = append(claims, Claim{tool, name})
		} else if tool.Manager != "" && slices.Contains(o.Managers, tool.Manager) {
			claims = append(claims, Claim{tool, o.Labels["app.kubernetes.io/instance"]})
		}
	}
	return claims
}

func (o *Object) firstMark(keys []string) string {
	for _, key := range keys {
		if value := o.Mark(key); value != "" {
			return value
		}
	}
	return ""
}

// Mark returns the value of the annotation with a key, or else of the label. Some tools use an annotation, some use
// a label, and several accept both.
func (o *Object) Mark(key string) string {
	if value := o.Annotations[key]; value != "" {
		return value
	}
	return o.Labels[key]
}
