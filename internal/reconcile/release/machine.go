// Package release takes each chart's release through its runs. A run is an install or an upgrade: first hooks, then
// the other objects, then hooks again.
//
// The state of a release is its record.Release. nextEntry and the steps of a hookRun are its transitions, and only the
// Manager of the release's addon stores the result.
package release

import (
	"slices"
	"strconv"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// Phase is the hooks of one event in one run.
type Phase struct {
	Release *plan.Release
	Run     record.Run
	Event   manifest.HookEvent
	Hooks   []*plan.Object
}

// ID tells the phase from all other phases of its release. The hooks' objects are marked with it.
func (p Phase) ID() string {
	return manifest.Hash(p.Run.Content, strconv.Itoa(p.Run.Count), string(p.Event))[:12]
}

// finished returns the run once every hook of the phase has succeeded.
func (p Phase) finished() record.Run {
	if p.Run.Stage == record.PreHooks {
		return p.Run.At(record.Applying)
	}
	return p.Run.At(record.Finished)
}

// phaseOf returns the phase that a run has come to. It has no hooks if the run's stage runs none.
func phaseOf(release *plan.Release, run record.Run) Phase {
	phase := Phase{Release: release, Run: run}
	switch {
	case run.Stage == record.PreHooks && run.Install:
		phase.Event = manifest.PreInstall
	case run.Stage == record.PreHooks:
		phase.Event = manifest.PreUpgrade
	case run.Stage == record.PostHooks && run.Install:
		phase.Event = manifest.PostInstall
	case run.Stage == record.PostHooks:
		phase.Event = manifest.PostUpgrade
	}
	for _, object := range release.Hooks {
		if slices.Contains(object.Hook.Events, phase.Event) {
			phase.Hooks = append(phase.Hooks, object)
		}
	}
	return phase
}

// objectsState is how a release's objects stand, before any of them is made to wait. Hooks do not count.
type objectsState struct {
	// applied is set if every object is as declared, and unchanged if every object is as declared or has only drifted.
	applied, unchanged bool
	// valuesSaved is set if the cluster has the chart's generated values.
	valuesSaved bool
	// webhooks is a digest of the UIDs of the webhook configurations, into which hooks put certificates.
	webhooks string
}

func stateOf(release *plan.Release, steps []*plan.Step) objectsState {
	state := objectsState{applied: true, unchanged: len(steps) > 0}
	var uids []string
	for _, s := range steps {
		state.applied = state.applied && !s.Outstanding()
		state.unchanged = state.unchanged && s.Live != nil && (s.AsDeclared() || s.Intent == plan.Repair)
		state.valuesSaved = state.valuesSaved || release.KeepsGeneratedValuesIn(s.Object) && s.AsDeclared()
		if manifest.IsWebhookConfiguration(s.Object.GroupKind()) && s.Live != nil {
			uids = append(uids, string(s.Live.UID))
		}
	}
	slices.Sort(uids)
	state.webhooks = manifest.Hash(uids...)[:8]
	return state
}

// nextEntry returns a release's entry in the record. It begins a run for each change of the release's objects, and
// moves a run on as far as that can go without hooks.
func nextEntry(release *plan.Release, entry record.Release, state objectsState) record.Release {
	entry.Upgraded = entry.Upgraded || release.IsUpgrade
	entry.ValuesSaved = entry.ValuesSaved || state.valuesSaved
	entry.Hooks = len(release.Hooks)
	run := currentRun(release, entry, state)
	if run.Stage == record.PreHooks && len(phaseOf(release, run).Hooks) == 0 {
		run = run.At(record.Applying)
	}
	if run.Stage == record.Applying && state.applied {
		run = run.At(record.PostHooks)
	}
	if run.Stage == record.PostHooks && len(phaseOf(release, run).Hooks) == 0 {
		run = run.At(record.Finished)
	}
	if (run.Stage == record.PostHooks || run.Stage == record.Finished) && state.applied {
		run.Webhooks = state.webhooks
	}
	if run.Stage == record.Finished && !release.IsUpgrade {
		entry.Installed = release.Digest
	}
	entry.Run = run
	return entry
}

// currentRun returns the recorded run, or a new run if the release has changed.
func currentRun(release *plan.Release, entry record.Release, state objectsState) record.Run {
	run := entry.Run
	begun := record.Run{Count: run.Count + 1, Content: release.Content, Stage: record.PreHooks}
	switch {
	case run.Count == 0 && state.unchanged: // The release is installed, and the record has been lost.
		return begun.At(record.Finished)
	case run.Content != release.Content:
		begun.Install = !entry.Upgraded && entry.Installed == ""
		// The hooks that prepare an install must not run against objects that exist.
		if begun.Install && (run.Stage == record.PostHooks || run.Resumed) {
			begun.Stage, begun.Resumed = record.Applying, true
		}
		return begun
	case state.applied && run.Webhooks != "" && run.Webhooks != state.webhooks:
		begun.Install = run.Install
		return begun
	}
	return run
}
