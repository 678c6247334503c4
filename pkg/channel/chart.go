package channel

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/pkg/manifest"
)

// renderedChart holds both makings of a chart, each with a digest of what it was made from.
type renderedChart struct {
	real, fromPlaceholders    *Rendering
	digest, placeholderDigest string
}

func (c *Chart) digest() string {
	parts := []string{c.Path, c.Namespace, c.ReleaseName, string(c.Key), fmt.Sprint(c.Version, c.SkipCRDs, c.KubeVersion, c.APIVersions)}
	for _, files := range [][]File{c.Files, c.Values} {
		for _, file := range files {
			parts = append(parts, file.Name, string(file.Data))
		}
	}
	return manifest.Hash(parts...)
}

// renderChart returns a rendering also with an error, if the release has a name by then.
func (r *render) renderChart(chart Chart) (*Rendering, error) {
	if r.RenderChart == nil {
		return nil, fmt.Errorf("%s: this is a Helm chart, and the program that loads it renders none", chart.Path)
	}
	if chart.Namespace == "" {
		namespace, err := r.namespace()
		if err != nil {
			return nil, insensitive{about(chart.Path, err)}
		}
		chart.Namespace = namespace
	}
	chart.Key = manifest.NewReleaseKey(chart.Namespace, cmp.Or(string(chart.Key), chart.ReleaseName))
	chart.Channel = r.channelName
	var known *renderedChart
	r.note(func() { known = r.inputs.charts[chart.Key] })
	var rendering *Rendering
	switch {
	case r.placeholders && known != nil:
		rendering = r.renderWithPlaceholders(&chart, known)
	case r.placeholders:
		return nil, fmt.Errorf("%s: the release has another name than before", chart.Path)
	case known == nil:
		rendering = r.renderAnew(&chart)
	case known.digest == chart.digest():
		rendering = known.real
	default:
		return nil, fmt.Errorf("%s: another chart is release %s too: give each its own releaseName", chart.Path, chart.Key)
	}
	if rendering.ClusterErr != nil {
		return rendering, insensitive{rendering.ClusterErr}
	}
	return rendering, rendering.Err
}

func (r *render) renderAnew(chart *Chart) *Rendering {
	next := &renderedChart{digest: chart.digest()}
	last := r.previous.charts[chart.Key]
	if last != nil && last.digest == next.digest && last.real.ClusterErr == nil && last.real.Current(r.ctx) {
		*next = *last
	} else {
		next.real = r.RenderChart(r.ctx, chart)
	}
	current := next.real.Current
	r.note(func() {
		r.inputs.charts[chart.Key] = next
		r.inputs.conditions[string(chart.Key)] = func(ctx context.Context, _ *loader) bool { return current(ctx) }
		r.sensitive = r.sensitive || next.real.Sensitive
		r.transient = r.transient || next.real.ClusterErr != nil
	})
	return next.real
}

func (r *render) renderWithPlaceholders(chart *Chart, known *renderedChart) *Rendering {
	digest := chart.digest()
	if known.real.ClusterErr != nil || digest == known.digest && !known.real.Sensitive {
		return known.real
	}
	if digest != known.placeholderDigest || known.fromPlaceholders.ClusterErr != nil {
		known.fromPlaceholders, known.placeholderDigest = known.real.WithPlaceholders(r.ctx, chart), digest
	}
	r.note(func() { r.transient = r.transient || known.fromPlaceholders.ClusterErr != nil })
	return known.fromPlaceholders
}

func (l *loader) defaultNamespace(ctx context.Context) (string, error) {
	if l.Namespace == nil {
		return metav1.NamespaceDefault, nil
	}
	return l.Namespace(ctx, l.channelName)
}

func (r *render) namespace() (string, error) {
	namespace, err := r.defaultNamespace(r.ctx)
	r.note(func() {
		r.transient = r.transient || err != nil
		r.inputs.conditions["namespace"] = func(ctx context.Context, l *loader) bool {
			now, err := l.defaultNamespace(ctx)
			return err == nil && now == namespace
		}
	})
	return namespace, err
}

// addChart gives a document that is nothing but a chart its objects.
func (r *render) addChart(d *document, chart *storedChart) {
	d.settings = chart.settings
	rendering, err := r.renderChart(chart.Chart)
	d.err = err
	d.addRelease(rendering)
	if err != nil {
		return
	}
	for _, object := range rendering.Objects {
		d.objects = append(d.objects, object.InRelease(rendering.Release.Key))
	}
}

func (d *document) addRelease(rendering *Rendering) {
	if rendering == nil {
		return
	}
	d.releases = append(d.releases, rendering.Release)
	if rendering.Draws != nil {
		d.objects = append(d.objects, rendering.Draws)
	}
}
