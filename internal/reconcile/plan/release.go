package plan

import (
	"cmp"
	"slices"
	"strconv"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// Release is a chart's release, as one of an addon's.
type Release struct {
	spec.Release
	// Content changes when its objects do, but for the Secret of its draws.
	Content string
	// Hooks are in the order in which they run.
	Hooks []*Object
}

func releasesOf(addon *Addon) (releases []*Release) {
	for _, rendered := range addon.Addon.Releases {
		release := &Release{Release: rendered}
		var digests []string
		for _, object := range addon.Objects {
			if object.Release != release.Key || release.keepsDrawsIn(object) {
				continue
			}
			for _, variant := range append([]*manifest.Object{object.Object}, object.Namesakes...) {
				digests = append(digests, variant.Namespace+variant.Digest)
				if variant.Hook != nil {
					hook := &Object{channel.Declaration{Object: variant, Addon: object.Addon}, object.Marks}
					hook.Marks.File = variant.Position.File
					release.Hooks = append(release.Hooks, hook)
				}
			}
		}
		slices.Sort(digests)
		release.Content = manifest.Hash(digests...)[:16]
		slices.SortStableFunc(release.Hooks, func(a, b *Object) int {
			return cmp.Or(cmp.Compare(a.Hook.Weight, b.Hook.Weight), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Stage(), b.Stage()))
		})
		releases = append(releases, release)
	}
	return releases
}

func (r *Release) keepsDrawsIn(object *Object) bool {
	return object.GroupKind() == manifest.Secret && object.Name == r.DrawsName
}

// HookPhase is the hooks of one event in one run.
type HookPhase struct {
	Release *Release
	Run     record.Run
	Event   manifest.HookEvent
	Hooks   []*Object
}

// ID tells the phase from all others of its release.
func (p HookPhase) ID() string {
	return manifest.Hash(p.Run.Content, strconv.Itoa(p.Run.Count), string(p.Event))[:12]
}

// Finished returns the run once all of the phase has succeeded.
func (p HookPhase) Finished() record.Run {
	if p.Run.Stage == record.PreHooks {
		return p.Run.At(record.Applying)
	}
	return p.Run.At(record.Finished)
}

// phase has no hooks in a stage that runs none.
func (r *Release) phase(run record.Run) HookPhase {
	phase := HookPhase{Release: r, Run: run}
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
	for _, object := range r.Hooks {
		if slices.Contains(object.Hook.Events, phase.Event) {
			phase.Hooks = append(phase.Hooks, object)
		}
	}
	return phase
}

// releaseState is how a release's objects stand, before any of them is made to wait.
type releaseState struct {
	// applied is set if all but the hooks are as declared, and unchanged if they are or only have drifted.
	applied, unchanged bool
	drawsSaved         bool
	// webhooks is a digest of the UIDs of its webhook configurations, into which hooks put certificates.
	webhooks string
}

func stateOf(release *Release, steps []*Step) releaseState {
	state := releaseState{applied: true, unchanged: len(steps) > 0}
	var uids []string
	for _, s := range steps {
		state.applied = state.applied && !s.Outstanding()
		state.unchanged = state.unchanged && s.Live != nil && (s.AsDeclared() || s.Intent == Repair)
		state.drawsSaved = state.drawsSaved || release.keepsDrawsIn(s.Object) && s.AsDeclared()
		if manifest.IsWebhookConfiguration(s.Object.GroupKind()) && s.Live != nil {
			uids = append(uids, string(s.Live.UID))
		}
	}
	slices.Sort(uids)
	state.webhooks = manifest.Hash(uids...)[:8]
	return state
}

// nextEntry returns a release's entry in the record. It begins a run for each change of
// the release's objects, and moves a run on as far as it can go without hooks.
func nextEntry(release *Release, entry record.Release, state releaseState) record.Release {
	isNew := entry.Run.Count == 0
	entry.Upgraded = entry.Upgraded || release.IsUpgrade
	entry.Drawn = entry.Drawn || state.drawsSaved
	entry.Hooks = len(release.Hooks)
	run := entry.Run
	begun := record.Run{Count: run.Count + 1, Content: release.Content, Stage: record.PreHooks}
	switch {
	case isNew && state.unchanged: // the record has been lost
		run = begun.At(record.Finished)
	case run.Content != release.Content:
		begun.Install = !entry.Upgraded && entry.Installed == ""
		// What prepares an install must not run against objects that are there.
		if begun.Install && (run.Stage == record.PostHooks || run.Resumed) {
			begun.Stage, begun.Resumed = record.Applying, true
		}
		run = begun
	case state.applied && run.Webhooks != "" && run.Webhooks != state.webhooks:
		begun.Install = run.Install
		run = begun
	}
	if run.Stage == record.PreHooks && len(release.phase(run).Hooks) == 0 {
		run = run.At(record.Applying)
	}
	if run.Stage == record.Applying && state.applied {
		run = run.At(record.PostHooks)
	}
	if run.Stage == record.PostHooks && len(release.phase(run).Hooks) == 0 {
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
