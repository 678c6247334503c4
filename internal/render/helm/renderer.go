// Package helm renders a chart as a release in one cluster: it answers the templates'
// questions, keeps the values that they generate, and tells an install from an upgrade.
package helm

import (
	"context"
	"slices"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/helm/engine"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// Renderer renders the charts of one channel. It is safe for concurrent use.
type Renderer struct {
	// Cluster is nil if there is no cluster. Charts then see KubeVersion, if KubeVersion is set.
	Cluster     *Cluster
	KubeVersion string
	// GeneratedValues, if set, keeps the generated values when there is no cluster.
	GeneratedValues *SharedValues
}

// Render is channel.Options.RenderChart.
func (r *Renderer) Render(ctx context.Context, chart *render.Chart) *render.Rendering {
	rendering, err := r.render(ctx, chart)
	if err != nil {
		return &render.Rendering{
			Release:    spec.Release{Key: chart.Key},
			ClusterErr: err,
			Current:    func(context.Context) bool { return false },
		}
	}
	return rendering
}

func (r *Renderer) render(ctx context.Context, chart *render.Chart) (*render.Rendering, error) {
	request := engine.Request{Chart: chart, KubeVersion: r.KubeVersion, Offline: r.Cluster == nil}
	setting := setting{cluster: r.Cluster, shared: r.GeneratedValues, request: request}
	if r.Cluster == nil {
		a, err := setting.run(ctx)
		if err != nil {
			return nil, err
		}
		r.GeneratedValues.keep(chart.Key, a.generated)
		return a.rendering(), nil
	}
	recorded, isRecorded, err := r.Cluster.recordOf(ctx, chart)
	if err != nil {
		return nil, about(chart, err)
	}
	setting.request.KubeVersion, err = r.Cluster.Reader.Connection.KubernetesVersion(ctx)
	if err != nil {
		return nil, about(chart, err)
	}
	if r.Cluster.Reader.Connection.WithoutSecrets {
		return r.renderWithoutSecrets(ctx, setting, recorded)
	}
	setting.request.IsUpgrade, setting.needsStoredValues = recorded.Upgraded, recorded.ValuesSaved
	a, err := setting.settle(ctx)
	if err == nil && a.err == nil && !recorded.Upgraded {
		a, err = r.upgradeIfInstalled(ctx, a, recorded, isRecorded)
	}
	if err != nil {
		return nil, err
	}
	return r.Cluster.keep(ctx, a)
}

// renderWithoutSecrets generates new values, because the stored values cannot be read. A chart that
// refuses an upgrade without its Secret is rendered as an install.
func (r *Renderer) renderWithoutSecrets(
	ctx context.Context, s setting, recorded record.Release,
) (*render.Rendering, error) {
	s.request.IsUpgrade = recorded.Upgraded
	a, err := s.settle(ctx)
	if err == nil && a.err != nil && len(a.missed) > 0 {
		s.request.IsUpgrade = false
		a, err = s.settle(ctx)
	}
	if err != nil {
		return nil, err
	}
	return a.rendering(), nil
}

// upgradeIfInstalled renders the chart again as an upgrade if an earlier version of the release is installed.
func (r *Renderer) upgradeIfInstalled(
	ctx context.Context, install *attempt, recorded record.Release, isRecorded bool,
) (*attempt, error) {
	upgrade := install.setting
	upgrade.request.IsUpgrade, upgrade.hidden, upgrade.assigned, upgrade.probed = true, nil, nil, nil
	if isRecorded {
		if recorded.Installed == "" || recorded.Installed == install.digest() {
			return install, nil
		}
		return upgrade.settle(ctx)
	}
	existing, err := r.Cluster.existing(ctx, install)
	if err != nil || len(existing) == 0 {
		return install, err
	}
	isOurs := func(object *live.Object) bool { return object.Marks().Channel != "" }
	// Without the record, only the objects' marks show that channeld has installed the release.
	upgrade.needsStoredValues = slices.ContainsFunc(existing, isOurs)
	return upgrade.settle(ctx)
}

// settle renders a chart. Some charts declare an object only while lookup does not find the object.
// channeld would create and prune such an object for ever, so settle hides the object from lookup.
func (s setting) settle(ctx context.Context) (*attempt, error) {
	first, err := s.runAtHome(ctx)
	if err != nil || first.err != nil {
		return first, err
	}
	s.hidden = slices.DeleteFunc(slices.Clone(first.foundOwn), first.declares)
	if len(s.hidden) == 0 {
		return first, nil
	}
	second, err := s.runAtHome(ctx)
	if err != nil || second.err == nil && slices.ContainsFunc(s.hidden, second.declares) {
		return second, err
	}
	return first, nil
}

// runAtHome renders a chart so that each stored value goes into the same fields as before; see homes.
func (s setting) runAtHome(ctx context.Context) (*attempt, error) {
	first, err := s.run(ctx)
	if err != nil || first.err != nil || len(first.generated) == 0 {
		return first, err
	}
	saved, err := s.cluster.generatedOf(ctx, s.request.Key)
	if err != nil || !saved.Homes.strays(homesIn(first.objects, first.generated)) {
		return first, err
	}

	probing := s
	probing.isProbe = true
	probe, err := probing.run(ctx)
	if err != nil || probe.err != nil {
		return probe, err
	}
	s.probed = homesIn(probe.objects, probe.generated)
	for call, value := range probe.generated {
		if trackedText(call, value) != "" && s.probed[call] == nil {
			s.probed[call] = []string{}
		}
	}
	s.assigned = saved.Homes.assign(s.probed)
	return s.run(ctx)
}

// newHomes returns the homes that the attempt has discovered. A value that already has homes gets
// no new home merely by appearing in a field, because lookup may have copied the value there.
func (a *attempt) newHomes(saved generatedValues) homes {
	found := homes{}
	for call, fields := range a.probed {
		found[a.keyOf(call)] = fields
	}
	for key, fields := range homesIn(a.objects, a.generated) {
		if saved.Homes[key] == nil {
			found[key] = fields
		}
	}
	return found
}

func (a *attempt) declares(id manifest.ID) bool {
	return slices.ContainsFunc(a.objects, func(object *manifest.Object) bool {
		return object.InScope(id.Namespace != "", a.request.Namespace) == id
	})
}

func (a *attempt) digest() string {
	digests := make([]string, len(a.objects))
	for i, object := range a.objects {
		digests[i] = object.Namespace + object.Digest
	}
	return manifest.Hash(digests...)[:16]
}

func (a *attempt) rendering() *render.Rendering {
	// The rendering is cached, and must not keep the chart's files in memory.
	setting := a.setting
	setting.request.Chart, setting.request.Placeholders = nil, true
	return &render.Rendering{
		Objects:   a.objects,
		Release:   spec.Release{Key: a.request.Key, IsUpgrade: a.request.IsUpgrade, Digest: a.digest(), LookedUp: a.lookedUp},
		Sensitive: a.sensitive,
		Err:       a.err,
		Current:   func(context.Context) bool { return true },
		WithPlaceholders: func(ctx context.Context, chart *render.Chart) *render.Rendering {
			second := setting
			second.request.Chart = chart
			made, err := second.run(ctx)
			if err != nil {
				return &render.Rendering{ClusterErr: err}
			}
			return made.rendering()
		},
	}
}

func about(chart *render.Chart, err error) error {
	return manifest.Position{File: chart.Path}.Errorf("%w", err)
}
