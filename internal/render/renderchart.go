package render

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/inputs"
	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/pkg/manifest"
)

// renderedChart holds both renderings of a release, each with the digest of the Chart that it was made from.
type renderedChart struct {
	real, fromPlaceholders    *Rendering
	digest, placeholderDigest string
}

// renderedCharts holds the charts of one render by their release. It is safe for concurrent use.
type renderedCharts struct{ byRelease sync.Map }

func (c *renderedCharts) get(key manifest.ReleaseKey) *renderedChart {
	stored, _ := c.byRelease.Load(key)
	chart, _ := stored.(*renderedChart)
	return chart
}

// RenderChart renders a chart, or reuses the last rendering if that is still current. It returns
// a Rendering together with an error if the release has a name by then.
func (j *Job) RenderChart(chart Chart) (*Rendering, error) {
	if j.Load.options.RenderChart == nil {
		return nil, fmt.Errorf("%s: this is a Helm chart, and the program that loads it renders none", chart.Path)
	}
	if chart.Namespace == "" {
		namespace, err := j.Inputs.DefaultNamespace(j.Context)
		if err != nil {
			return nil, secrets.Safe(files.About(chart.Path, err))
		}
		chart.Namespace = namespace
	}
	chart.Key = manifest.NewReleaseKey(chart.Namespace, cmp.Or(string(chart.Key), chart.ReleaseName))
	chart.Channel = j.Load.ChannelName
	var rendering *Rendering
	switch known := j.reusable.charts.get(chart.Key); {
	case j.Placeholders && known != nil:
		rendering = j.renderWithPlaceholders(&chart, known)
	case j.Placeholders:
		return nil, fmt.Errorf("%s: the release has another name than before", chart.Path)
	case known == nil:
		rendering = j.renderOrReuse(&chart)
	case known.digest == chart.digest():
		rendering = known.real
	default:
		return nil, fmt.Errorf("%s: another chart is release %s too: give each its own releaseName", chart.Path, chart.Key)
	}
	if rendering.ClusterErr != nil {
		j.Inputs.MarkTransient()
		return rendering, secrets.Safe(rendering.ClusterErr)
	}
	return rendering, rendering.Err
}

// renderOrReuse is the only place that decides whether a release is rendered again.
func (j *Job) renderOrReuse(chart *Chart) *Rendering {
	next := &renderedChart{digest: chart.digest()}
	last := j.previous.charts.get(chart.Key)
	if last != nil && last.digest == next.digest && last.real.ClusterErr == nil && last.real.Current(j.Context) {
		*next = *last
	} else {
		next.real = j.Load.options.RenderChart(j.Context, chart)
	}
	j.reusable.charts.byRelease.Store(chart.Key, next)
	isCurrent := next.real.Current
	j.Inputs.Require(string(chart.Key), func(ctx context.Context, _ inputs.Providers) bool { return isCurrent(ctx) })
	if next.real.Sensitive {
		j.Inputs.MarkSensitive()
	}
	return next.real
}

func (j *Job) renderWithPlaceholders(chart *Chart, known *renderedChart) *Rendering {
	digest := chart.digest()
	if known.real.ClusterErr != nil || digest == known.digest && !known.real.Sensitive {
		return known.real
	}
	if digest != known.placeholderDigest || known.fromPlaceholders.ClusterErr != nil {
		known.fromPlaceholders, known.placeholderDigest = known.real.WithPlaceholders(j.Context, chart), digest
	}
	return known.fromPlaceholders
}
