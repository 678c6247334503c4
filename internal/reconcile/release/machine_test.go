package release

import (
	"testing"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

func TestARunBeginsForEachChangeAndStopsAtItsHooks(t *testing.T) {
	release := func(isUpgrade bool, events ...manifest.HookEvent) *plan.Release {
		hook := &plan.Object{Declaration: channel.Declaration{Object: &manifest.Object{Hook: &manifest.Hook{Events: events}}}}
		return &plan.Release{Release: spec.Release{IsUpgrade: isUpgrade, Digest: "digest"}, Content: "new", Hooks: []*plan.Object{hook}}
	}
	installed := func(content string) record.Release {
		return record.Release{Installed: "digest", Run: record.Run{Count: 1, Content: content, Install: true, Webhooks: "old", Stage: record.Finished}}
	}
	failed := record.Release{Run: record.Run{Count: 1, Content: "old", Install: true, Stage: record.PreHooks, Failure: "it has failed"}}
	applied := objectsState{applied: true, unchanged: true, webhooks: "old"}
	for name, test := range map[string]struct {
		release *plan.Release
		entry   record.Release
		state   objectsState
		count   int
		stage   record.Stage
		install bool
	}{
		"an install":                     {release: release(false, manifest.PreInstall), count: 1, stage: record.PreHooks, install: true},
		"one with only upgrade hooks":    {release: release(false, manifest.PreUpgrade), count: 1, stage: record.Applying, install: true},
		"a takeover":                     {release: release(true, manifest.PreInstall), count: 1, stage: record.Applying},
		"a lost record":                  {release: release(true, manifest.PreUpgrade), state: applied, count: 1, stage: record.Finished},
		"no change":                      {release(false, manifest.PostInstall), installed("new"), applied, 1, record.Finished, true},
		"a change":                       {release(true, manifest.PreUpgrade), installed("old"), objectsState{}, 2, record.PreHooks, false},
		"a change of hooks alone":        {release(true, manifest.PostUpgrade), installed("old"), applied, 2, record.PostHooks, false},
		"the fix for a failed install":   {release(false, manifest.PreInstall), failed, objectsState{}, 2, record.PreHooks, true},
		"a webhook that is missing":      {release(false, manifest.PostInstall), installed("new"), objectsState{webhooks: "none"}, 1, record.Finished, true},
		"one that has been created anew": {release(false, manifest.PostInstall), installed("new"), objectsState{applied: true, webhooks: "new"}, 2, record.PostHooks, true},
	} {
		entry := nextEntry(test.release, test.entry, test.state)
		if run := entry.Run; run.Count != test.count || run.Stage != test.stage || run.Install != test.install || run.Failure != "" {
			t.Errorf("%s: the run is %+v", name, run)
		}
		if again := nextEntry(test.release, entry, test.state); again != entry {
			t.Errorf("%s: a second plan changes %+v to %+v", name, entry, again)
		}
	}
}
