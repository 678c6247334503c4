package spec

import (
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/pkg/manifest"
)

// Release describes one rendering of a chart. It holds only what channeld needs to track the
// release in the cluster.
type Release struct {
	// Key identifies the release. Each of the release's objects has it as manifest.Object.Release.
	Key       manifest.ReleaseKey
	IsUpgrade bool
	// Digest covers the objects as the chart has rendered them, before kustomize changes them.
	Digest string
	// GeneratedSecretName is the name of the Secret that stores the release's generated values, or empty.
	GeneratedSecretName string
	Certificates        []Certificate
	// LookedUp holds the ContentDigest of each of the release's own objects that lookup has read.
	LookedUp map[manifest.ID]string
}

// ContentDigest returns a digest of a live object without its metadata and its status.
func ContentDigest(object *unstructured.Unstructured) string {
	content := maps.Clone(object.Object)
	for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(content, field)
	}
	return manifest.Hash(fmt.Sprint(content))
}

// GeneratedSecretMissing returns advice for a release that is installed but has lost the Secret with its
// generated values.
func GeneratedSecretMissing(secret manifest.ID) string {
	return "the release is installed, and " + secret.String() + ", which keeps its random values, is missing. " +
		"If it has been renamed, give it its old name with releaseName or channeld.io/release-name. " +
		"If not, restore that Secret, or run channeld retry --redraw for the addon, " +
		"which changes its passwords and certificates"
}

// Certificate describes a certificate that a template has generated.
type Certificate struct {
	Template            string
	NotBefore, NotAfter time.Time
}

// Due returns the time to renew the certificate, which is when two thirds of its life are over.
func (c Certificate) Due() time.Time { return c.NotAfter.Add(-c.NotAfter.Sub(c.NotBefore) / 3) }
