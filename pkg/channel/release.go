package channel

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/internal/base/untyped"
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
	Key      string
	SkipCRDs bool
	// KubeVersion and APIVersions are kustomize's fields of those names.
	KubeVersion string
	APIVersions []string
}

// Rendering is what has come of a Chart.
type Rendering struct {
	// Objects are as the templates have them; see manifest.Object.InRelease.
	Objects []*manifest.Object
	Release Release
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

// Release is one rendering of a chart, as far as the cluster has to remember it.
type Release struct {
	// Key is Chart.Key, and manifest.Object.Release of its objects.
	Key       string
	IsUpgrade bool
	// Digest is that of the objects as the chart has rendered them.
	Digest string
	// DrawsName is that of the Secret with its random values, if it has any.
	DrawsName    string
	Certificates []Certificate
	// LookedUp holds the ContentDigest of each of its own objects that the chart has read.
	LookedUp map[manifest.ID]string
}

// ContentDigest covers all of a live object but its metadata and status.
func ContentDigest(object *unstructured.Unstructured) string {
	content := maps.Clone(object.Object)
	for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(content, field)
	}
	return manifest.Hash(fmt.Sprint(content))
}

// DrawsMissing says what to do about a release that has objects, and not the Secret with its random values.
func DrawsMissing(secret manifest.ID) string {
	return "the release is installed, and " + secret.String() + ", which keeps its random values, is missing. " +
		"If it has been renamed, give it its old name with releaseName or channeld.io/release-name. " +
		"If not, restore that Secret, or run channeld retry --redraw for the addon, which changes its passwords and certificates"
}

// Namespace returns the release's.
func (r Release) Namespace() string {
	namespace, _, _ := strings.Cut(r.Key, "/")
	return namespace
}

// Certificate is one that a template has drawn.
type Certificate struct {
	Template            string
	NotBefore, NotAfter time.Time
}

// Due returns when two thirds of the certificate's life are over.
func (c Certificate) Due() time.Time { return c.NotAfter.Add(-c.NotAfter.Sub(c.NotBefore) / 3) }

// tieToClaims has the Secrets of a release that has drawn values name its claims. The
// data in those may be locked with a password that nothing else could bring back.
func tieToClaims(release Release, objects []*manifest.Object) {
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
	_, name, _ := strings.Cut(release.Key, "/")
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
