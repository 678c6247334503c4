package spec

import (
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/pkg/manifest"
)

// Release is one rendering of a chart, as far as the cluster has to remember it.
type Release struct {
	// Key is Chart.Key, and manifest.Object.Release of its objects.
	Key       manifest.ReleaseKey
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

// Certificate is one that a template has drawn.
type Certificate struct {
	Template            string
	NotBefore, NotAfter time.Time
}

// Due returns when two thirds of the certificate's life are over.
func (c Certificate) Due() time.Time { return c.NotAfter.Add(-c.NotAfter.Sub(c.NotBefore) / 3) }
