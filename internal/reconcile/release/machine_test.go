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
		return &plan.Release{
			Release: spec.Release{IsUpgrade: isUpgrade, Digest: "digest"},
			Content: "new",
			Hooks:   []*plan.Object{hook},
		}
	}
	installed := func(content string) record.Release {
		run := record.Run{Count: 1, Content: content, Install: true, Webhooks: "old", Stage: record.Finished}
		return record.Release{Installed: "digest", Run: run}
	}
	failed := record.Release{
		Run: record.Run{Count: 1, Content: "old", Install: true, Stage: record.PreHooks, Failure: "it has failed"},
	}
	applied := objectsState{applied: true, unchanged: true, webhooks: "old"}
	for name, test := range map[string]struct {
		release *plan.Release
		entry   record.Release
		state   objectsState
		count   int
		stage   record.Stage
		install bool
	}{
		"an install": {
			release: release(false, manifest.PreInstall),
			count:   1,
			stage:   record.PreHooks,
			install: true,
		},
		"one with only upgrade hooks": {
			release: release(false, manifest.PreUpgrade),
			count:   1,
			stage:   record.Applying,
			install: true,
		},
		"a takeover": {
			release: release(true, manifest.PreInstall),
			count:   1,
			stage:   record.Applying,
		},
		"a lost record": {
			release: release(true, manifest.PreUpgrade),
			state:   applied,
			count:   1,
			stage:   record.Finished,
		},
		"no change": {
			release: release(false, manifest.PostInstall),
			entry:   installed("new"),
			state:   applied,
			count:   1,
			stage:   record.Finished,
			install: true,
		},
		"a change": {
			release: release(true, manifest.PreUpgrade),
			entry:   installed("old"),
			state:   objectsState{},
			count:   2,
			stage:   record.PreHooks,
			install: false,
		},
		"a change of hooks alone": {
			release: release(true, manifest.PostUpgrade),
			entry:   installed("old"),
			state:   applied,
			count:   2,
			stage:   record.PostHooks,
			install: false,
		},
		"the fix for a failed install": {
			release: release(false, manifest.PreInstall),
			entry:   failed,
			state:   objectsState{},
			count:   2,
			stage:   record.PreHooks,
			install: true,
		},
		"a webhook that is missing": {
			release: release(false, manifest.PostInstall),
			entry:   installed("new"),
			state:   objectsState{webhooks: "none"},
			count:   1,
			stage:   record.Finished,
			install: true,
		},
		"one that has been created anew": {
			release: release(false, manifest.PostInstall),
			entry:   installed("new"),
			state:   objectsState{applied: true, webhooks: "new"},
			count:   2,
			stage:   record.PostHooks,
			install: true,
		},
	} {
		entry := nextEntry(test.release, test.entry, test.state)
		run := entry.Run
		if run.Count != test.count || run.Stage != test.stage || run.Install != test.install || run.Failure != "" {
			t.Errorf("%s: the run is %+v", name, run)
		}
		if again := nextEntry(test.release, entry, test.state); again != entry {
			t.Errorf("%s: a second plan changes %+v to %+v", name, entry, again)
		}
	}
}
