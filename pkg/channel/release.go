package channel

import (
	"context"
	"slices"
	"strings"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// File is a file of a chart, or of values.
type File struct {
	Name string
	Data []byte
}

// Chart is a Helm chart with all that the source says of how to render it.
type Chart struct {
	// Path is where the source has it, and Files are named by their paths within it.
	Path  string
	Files []File
	// Version, if set, is the one that it must have.
	Version string
	// Values are laid over the chart's own, in order.
	Values []File

	// Channel is Channel.Name.
	Channel                string
	Namespace, ReleaseName string
	// Key is NAMESPACE/NAME, unless several charts have that.
	Key      manifest.ReleaseKey
	SkipCRDs bool
	// KubeVersion and APIVersions are kustomize's fields of those names.
	KubeVersion string
	APIVersions []string
}

// Rendering is what has come of a Chart.
type Rendering struct {
	// Objects are as the templates have them; see manifest.Object.InRelease.
	Objects []*manifest.Object
	Release spec.Release
	// Draws is the Secret that keeps the release's random values, if it has any.
	Draws *manifest.Object
	// Sensitive is set if the chart has drawn a value or looked up a Secret.
	Sensitive bool
	// Err is the chart's own fault. ClusterErr may pass, and quotes no value.
	Err, ClusterErr error

	// Current reports whether the cluster would give the same answers now.
	Current func(context.Context) bool
	// WithPlaceholders renders the chart again, given values with placeholders in
	// them, and with placeholders for all that it draws or finds in Secrets.
	WithPlaceholders func(context.Context, *Chart) *Rendering
}

// tieToClaims has the Secrets of a release that has drawn values name its claims. The
// data in those may be locked with a password that nothing else could bring back.
func tieToClaims(release spec.Release, objects []*manifest.Object) {
	if release.DrawsName == "" {
		return
	}
	var claims []string
	for _, object := range objects {
		if object.Release == release.Key {
			claims = append(claims, claimsOf(object)...)
		}
	}
	slices.Sort(claims)
	name := release.Key.Name()
	for i, object := range objects {
		if object.Release == release.Key && object.GroupKind() == manifest.Secret {
			objects[i] = object.Annotated(manifest.ClaimsAnnotation, strings.Join(append([]string{name}, claims...), ","))
		}
	}
}

// claimsOf returns the name of a claim, or how those of a StatefulSet's claims begin.
func claimsOf(object *manifest.Object) (names []string) {
	switch object.GroupKind() {
	case manifest.PersistentVolumeClaim:
		names = []string{object.Name}
	case manifest.StatefulSet:
		for _, template := range untyped.List(object.Unstructured().Object, "spec", "volumeClaimTemplates") {
			names = append(names, untyped.Text(template, "metadata", "name")+"-"+object.Name+"-")
		}
	}
	return names
}
