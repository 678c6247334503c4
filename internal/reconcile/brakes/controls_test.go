package brakes_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

func control(key record.Control, value string) func(*scene) {
	return func(s *scene) {
		s.Controls = brakes.ResolveKinds(record.ParseControls(map[string]string{string(key): value}), catalog)
	}
}

func TestAControlOutranksApprovalsAndOverrides(t *testing.T) {
	for name, test := range map[string]struct {
		given  func(*scene)
		want   pruner.Decision
		reason string
	}{
		"the channel is suspended":   {control(record.Suspend, "true"), pruner.Held, "is suspended"},
		"its addon is suspended":     {control(record.Suspend.For("web"), "true"), pruner.Held, "is suspended"},
		"another addon is suspended": {control(record.Suspend.For("dns"), "true"), pruner.Deletable, ""},
		"the suspension has just ended": {
			given:  control(record.Suspend, `{"until":"2030-01-01T12:00:00Z"}`),
			want:   pruner.Deletable,
			reason: "",
		},
		"the source cannot be read": {func(s *scene) { s.SourceErr = errUnreadable }, pruner.Held, "cannot be read"},
		"a control makes no sense":  {control(record.Pruning, "off"), pruner.Held, "makes no sense"},
		"pruning is disabled": {
			given:  control(record.Pruning, record.Disabled),
			want:   pruner.Held,
			reason: "prune enable --channel platform",
		},
		"it is disabled for its addon": {
			given:  control(record.Pruning.For("web"), record.Disabled),
			want:   pruner.Held,
			reason: "prune enable web --channel platform",
		},
		"it is disabled for another":      {control(record.Pruning.For("dns"), record.Disabled), pruner.Deletable, ""},
		"it is limited to its kind":       {control(record.PruneKinds, "ConfigMap"), pruner.Deletable, ""},
		"it is limited to another kind":   {control(record.PruneKinds, "Widget.example.com"), pruner.Kept, "limited to"},
		"it is limited to a mistyped one": {control(record.PruneKinds, "ConfigMap,Wigdet"), pruner.Held, "makes no sense"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(test.given, annotated(manifest.PruneAnnotation, manifest.PruneAllow))
			s.AllowMassPrune = true
			d := s.decide(t, brakes.Approvals{Brakes: sets.New[types.UID]("old")})
			if got := d.Verdicts[0]; got.Decision != test.want || !strings.Contains(got.Reason, test.reason) {
				t.Errorf("got %s (%s), want %s (%s)", got.Decision, got.Reason, test.want, test.reason)
			}
			if d.Stopped.Has("old") != (test.reason != "") || len(d.Braked) > 0 {
				t.Errorf("stopped %v, braked %v", d.Stopped, d.Braked)
			}
		})
	}
}

func TestDisabledPruningFollowsObjectsToTheirNewAddon(t *testing.T) {
	desired := declare(t, files{"new/a.yaml": configMap("moved"), "dns/a.yaml": configMap("dns")})
	own := []*live.Object{
		{Object: marked(id(manifest.ConfigMap, "moved"), "web/a.yaml")},
		{Object: marked(id(manifest.ConfigMap, "left"), "web/a.yaml")},
		{Object: marked(id(manifest.ConfigMap, "dns"), "dns/a.yaml")},
	}
	for name, test := range map[string]struct {
		disabled map[string]bool
		want     []string
	}{
		"for the old addon":   {map[string]bool{"web": true}, []string{"new"}},
		"for both":            {map[string]bool{"web": true, "new": true}, nil},
		"for one that stays":  {map[string]bool{"dns": true}, nil},
		"enabled for the old": {map[string]bool{"web": false}, nil},
	} {
		got := brakes.InheritDisabled(record.Controls{PruningDisabled: test.disabled}, desired, own)
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
