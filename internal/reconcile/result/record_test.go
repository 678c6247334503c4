package result_test

import (
	"io"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

type kinds = map[string][]string

func standing(p plan.Plan, changes ...func(*result.Standing)) result.Standing {
	s := result.Standing{
		Summary:  result.Summarize(p, nil),
		Kinds:    kinds{"ConfigMap": {"default"}},
		Revision: "2",
		Health:   true,
		Now:      noon,
	}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func withoutHealth(s *result.Standing) { s.Health = false }

func withPruned(action result.Action) func(*result.Standing) {
	return func(s *result.Standing) { s.Pruned = []result.Outcome{outcome(action, "old")} }
}

func TestAnAddonsPhaseAndRevisionAreNeverTooGood(t *testing.T) {
	keep, wait, fail := plan.Step{}, plan.Step{Intent: plan.Wait}, plan.Step{Intent: plan.Fail}
	suspend, unready := plan.Step{Intent: plan.Suspend, Live: liveObject(id("a"))}, plan.Step{Unready: "no Pod"}
	sameContent := func(s *result.Standing) { s.Addon.Content = "old" }
	for name, test := range map[string]struct {
		standing result.Standing
		phase    record.Phase
		revision string
	}{
		"healthy":              {standing(planOf(keep)), record.Ready, "2"},
		"with a held delete":   {standing(planOf(keep), withPruned(result.Held)), record.Ready, "2"},
		"with a failed delete": {standing(planOf(keep), withPruned(result.Failed)), record.Failed, "2"},
		"unhealthy":            {standing(planOf(keep, unready)), record.Progressing, "2"},
		"waiting":              {standing(planOf(unready, wait)), record.Waiting, "1"},
		"failed":               {standing(planOf(wait, fail)), record.Failed, "1"},
		"broken":               {standing(plan.Plan{Addon: addon(broken)}), record.Failed, "1"},
		"skipped":              {standing(plan.Plan{Addon: addon(skipped)}), record.Skipped, "1"},
		"never loaded":         {standing(plan.Plan{Addon: addon(neverLoaded)}), record.Waiting, "1"},
		"gone from the source": {standing(plan.Plan{}), record.Leaving, "1"},
		"suspended": {
			standing: standing(planOf(suspend), func(s *result.Standing) { s.Suspended = true }),
			phase:    record.Suspended,
			revision: "1",
		},
		"kOps has yet to be told": {
			standing: standing(planOf(keep), func(s *result.Standing) { s.Addon.KOps = &spec.KOps{} }),
			phase:    record.Ready,
			revision: "1",
		},
		"new content, health unseen": {standing(planOf(keep), withoutHealth), record.Applied, "2"},
		"as before, health unseen":   {standing(planOf(keep), withoutHealth, sameContent), record.Ready, "2"},
		"repaired, health unseen": {
			standing: standing(planOf(keep), withoutHealth, sameContent, func(s *result.Standing) { s.Changed = true }),
			phase:    record.Applied,
			revision: "2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := result.NextAddon(&record.Addon{Phase: record.Ready, Revision: "1", Content: "old"}, test.standing)
			if got.Phase != test.phase || got.Revision != test.revision {
				t.Errorf("got %s at %s, want %s at %s", got.Phase, got.Revision, test.phase, test.revision)
			}
		})
	}
}

func TestAnAddonWhoseObjectsAreAllSuspendedIsSuspended(t *testing.T) {
	s := standing(planOf(plan.Step{Intent: plan.Suspend, Live: liveObject(id("a"))}))
	if got := result.NextAddon(&record.Addon{}, s).Phase; got != record.Suspended {
		t.Errorf("got %s", got)
	}
}

func TestAnEntryChangesOnlyWithItsAddon(t *testing.T) {
	previous := &record.Addon{Name: "web", Form: "built"}
	first := result.NextAddon(previous, standing(planOf(plan.Step{}), withPruned(result.Held)))
	want := &record.Addon{
		Name:     "web",
		Phase:    record.Ready,
		Revision: "2",
		Content:  "new",
		Changed:  noon,
		Objects:  1,
		Held:     1,
		Kinds:    kinds{"ConfigMap": {"default"}},
		Form:     "built",
	}
	if diff := cmp.Diff(want, first); diff != "" || previous.Phase != "" {
		t.Errorf("from %+v: %s", previous, diff)
	}
	anHourLater := func(s *result.Standing) { s.Now = noon.Add(time.Hour) }
	later := standing(planOf(plan.Step{}), withPruned(result.Held), anHourLater)
	if again := result.NextAddon(first, later); again != first {
		t.Errorf("with no change it became %+v", again)
	}
	later.Quiet = true
	if got := result.NextAddon(first, later).Form; got != "files" {
		t.Errorf("once the source rests, the form is %q", got)
	}
	if got := result.NextAddon(first, standing(plan.Plan{Addon: addon(broken)})).Objects; got != 1 {
		t.Errorf("once broken, it counts %d objects", got)
	}
}

func TestAnAddonThatHasLeftIsForgottenWhenNothingRemains(t *testing.T) {
	withoutKinds := func(s *result.Standing) { s.Kinds = nil }
	for action, stays := range map[result.Action]bool{
		result.Held:        true,
		result.Pending:     true,
		result.Failed:      true,
		result.Terminating: true,
		result.Kept:        false,
	} {
		got := result.NextAddon(&record.Addon{Objects: 1}, standing(plan.Plan{}, withPruned(action), withoutKinds))
		if (got != nil) != stays || stays && (!got.Left || got.Objects > 0) {
			t.Errorf("with a %s object it is %+v", action, got)
		}
	}
}

func TestWidenLosesNoPlaceAndNoPruneSpec(t *testing.T) {
	auto := &pruner.PruneSpec{Auto: true}
	old := func() *record.Addon {
		return &record.Addon{Name: "web", Left: true, Prune: auto, Kinds: kinds{"ConfigMap": {"old"}}}
	}
	secret := []*live.Object{liveObject(manifest.NewID(manifest.Secret, "shop", "a"))}
	for name, test := range map[string]struct {
		previous *record.Addon
		addon    *plan.Addon
		own      []*live.Object
		want     *record.Addon
	}{
		"new": {
			previous: nil,
			addon:    addon(),
			own:      nil,
			want:     &record.Addon{Name: "web", Prune: &pruner.PruneSpec{}, Kinds: kinds{"ConfigMap": {"default"}}},
		},
		"new and broken": {nil, addon(broken), nil, &record.Addon{Name: "web"}},
		"back": {
			previous: old(),
			addon:    addon(),
			own:      secret,
			want: &record.Addon{
				Name:  "web",
				Prune: &pruner.PruneSpec{},
				Kinds: kinds{"ConfigMap": {"default", "old"}, "Secret": {"shop"}},
			},
		},
		"back and broken": {
			previous: old(),
			addon:    addon(broken),
			own:      nil,
			want:     &record.Addon{Name: "web", Prune: auto, Kinds: kinds{"ConfigMap": {"old"}}},
		},
		"left": {old(), nil, nil, old()},
		"known by marks only": {
			previous: nil,
			addon:    nil,
			own:      secret,
			want:     &record.Addon{Name: "web", Left: true, Prune: auto, Kinds: kinds{"Secret": {"shop"}}},
		},
		"not known at all": {nil, nil, nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, result.Widen(test.previous, "web", test.addon, test.own)); diff != "" {
				t.Error(diff)
			}
			if test.previous != nil && !cmp.Equal(test.previous, old()) {
				t.Errorf("the previous entry became %+v", test.previous)
			}
		})
	}
}

func TestNarrowDropsOnlyPlacesThatAreKnownToBeEmpty(t *testing.T) {
	previous := &record.Addon{Kinds: kinds{"ConfigMap": {"default", "old"}, "Secret": {"shop"}, "Service": {"shop"}}}
	secret := []*live.Object{liveObject(manifest.NewID(manifest.Secret, "shop", "a"))}
	for name, test := range map[string]struct{ got, want kinds }{
		"nothing is left": {result.Narrow(previous, nil, nil, nil), nil},
		"declared and live": {
			result.Narrow(previous, addon(), secret, nil),
			kinds{"ConfigMap": {"default"}, "Secret": {"shop"}},
		},
		"an unlisted kind": {
			result.Narrow(previous, nil, nil, map[schema.GroupKind]error{manifest.Service: io.EOF}),
			kinds{"Service": {"shop"}},
		},
	} {
		if diff := cmp.Diff(test.want, test.got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAWriteIsCoveredIfTheSavedRecordWouldFindIt(t *testing.T) {
	saved := func(label string, addon record.Addon) *record.State {
		return &record.State{Addons: map[string]*record.Addon{label: &addon}}
	}
	here := kinds{"ConfigMap": {"default"}}
	for name, test := range map[string]struct {
		saved *record.State
		want  bool
	}{
		"its place":         {saved("web", record.Addon{Kinds: here}), true},
		"no record":         {nil, false},
		"another addon":     {saved("dns", record.Addon{Kinds: here}), false},
		"another namespace": {saved("web", record.Addon{Kinds: kinds{"ConfigMap": {"shop"}}}), false},
		"its addon is gone": {saved("web", record.Addon{Kinds: here, Left: true}), false},
	} {
		if got := result.Covered(test.saved, planOf(plan.Step{}).Steps[0]); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
