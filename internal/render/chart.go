package render

import (
	"context"
	"fmt"

	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// File is a file of a chart, or a file of values.
type File struct {
	Name string
	Data []byte
}

// Chart is a Helm chart together with everything that the source says about how to render it.
// Package charts reads a Chart from the source, and package helm turns it into a Rendering.
type Chart struct {
	// Path is where the chart is in the source.
	Path string
	// Files are named by their paths within the chart.
	Files []File
	// Version, if set, is the version that the chart must have.
	Version string
	// Values override the chart's own values. A later file overrides an earlier file.
	Values []File

	// Channel is Load.ChannelName.
	Channel                string
	Namespace, ReleaseName string
	// Key is NAMESPACE/NAME. It has a suffix if several charts of a kustomization share that name.
	Key      manifest.ReleaseKey
	SkipCRDs bool
	// KubeVersion and APIVersions are the fields of the same names in a kustomization's helmCharts.
	KubeVersion string
	APIVersions []string
}

func (c *Chart) digest() string {
	options := fmt.Sprint(c.Version, c.SkipCRDs, c.KubeVersion, c.APIVersions)
	parts := []string{c.Path, c.Namespace, c.ReleaseName, string(c.Key), options}
	for _, files := range [][]File{c.Files, c.Values} {
		for _, file := range files {
			parts = append(parts, file.Name, string(file.Data))
		}
	}
	return manifest.Hash(parts...)
}

// Rendering is the result of rendering a Chart.
type Rendering struct {
	// Objects are as the templates have written them; see manifest.Object.InRelease.
	Objects []*manifest.Object
	Release spec.Release
	// GeneratedSecret is the Secret that stores the release's generated values, or nil.
	GeneratedSecret *manifest.Object
	// Sensitive is set if the chart has generated a value or has looked up a Secret.
	Sensitive bool
	// Err is a fault of the chart or of its values.
	Err error
	// ClusterErr is a fault that may go away by itself. It quotes no value.
	ClusterErr error

	// Current reports whether the cluster would give the chart the same answers now.
	Current func(context.Context) bool
	// WithPlaceholders renders the chart again. The caller has put placeholders into the chart's
	// values, and the function uses placeholders for generated values and for the data of Secrets.
	WithPlaceholders func(context.Context, *Chart) *Rendering
}

// AddRelease gives an output the release of a rendering, and the Secret with its generated values.
// rendering may be nil.
func (o *Output) AddRelease(rendering *Rendering) {
	if rendering == nil {
		return
	}
	o.Releases = append(o.Releases, rendering.Release)
	if rendering.GeneratedSecret != nil {
		o.Objects = append(o.Objects, rendering.GeneratedSecret)
	}
}
