package reconcile

import (
	"context"
	"maps"
	"slices"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// hookRunner is the goroutine that runs one phase of a release's hooks.
type hookRunner struct {
	label string
	stop  context.CancelFunc
	done  chan struct{}
}

// knownState is for the renderer, which must not ask for a record that passes keep writing.
func (m *memory) knownState() *record.State {
	if now := m.current(); !now.stale {
		return &now.state
	}
	return nil
}

// noteReleases enters a plan's releases in the record. Only a plan whose objects have
// been looked up may begin a run: it would not know of another's release.
func (m *memory) noteReleases(p plan.Plan, lookedUp bool) {
	for _, release := range p.Releases {
		if release.Entry != (record.Release{}) && (lookedUp || !release.Begins) {
			m.setRelease(release.Key, release.Entry)
		}
	}
}

// setRelease removes an entry that is the zero value. Earlier states keep their map.
func (m *memory) setRelease(key manifest.ReleaseKey, entry record.Release) {
	if m.now.state.Releases[key] == entry {
		return
	}
	releases := map[manifest.ReleaseKey]record.Release{}
	maps.Copy(releases, m.now.state.Releases)
	releases[key] = entry
	if entry == (record.Release{}) {
		delete(releases, key)
	}
	m.now.state.Releases = releases
}

// dropReleases forgets those that have left an addon, so that one which comes back is installed anew.
func (m *memory) dropReleases(in *plan.Input, label string) {
	if _, standsIn := in.Desired.StandIns[label]; standsIn {
		return
	}
	for key, entry := range m.now.state.Releases {
		if entry.Addon == label && !in.Desired.HasRelease(key) && !in.Desired.Frozen(label, in.Controls, in.Now) {
			m.setRelease(key, record.Release{})
		}
	}
}

// dueRun is a phase to start, once the runner before it has ended.
type dueRun struct {
	ctx            context.Context
	phase          plan.HookPhase
	runner, before *hookRunner
}

// dueHooks stops the runners of some addons whose turn is over, and returns the phases to start.
func (m *memory) dueHooks(ctx context.Context, labels []string, retry bool) (due []dueRun) {
	m.mu.Lock()
	defer m.mu.Unlock()
	wanted := map[manifest.ReleaseKey]bool{}
	for _, label := range labels {
		summary := m.currentSummary(label)
		if summary == nil {
			continue
		}
		for _, phase := range summary.DueHooks {
			key, progress := phase.Release.Key, m.hookProgress[phase.Release.Key]
			wanted[key] = true
			isLatest := m.now.state.Releases[key].Run == phase.Run
			if !isLatest || progress.Phase == phase.ID() && (progress.Failure == nil || !retry) {
				continue
			}
			run := dueRun{phase: phase, runner: &hookRunner{label: label, done: make(chan struct{})}, before: m.hookRunners[key]}
			run.ctx, run.runner.stop = context.WithCancel(ctx)
			m.hookRunners[key], m.hookProgress[key] = run.runner, plan.HookProgress{Phase: phase.ID()}
			due = append(due, run)
		}
	}
	for key, runner := range m.hookRunners {
		if !wanted[key] && slices.Contains(labels, runner.label) && m.now.state.Releases[key].Run.Failure == "" {
			runner.stop()
			delete(m.hookProgress, key)
		}
	}
	return due
}

// noteHook takes in how far a runner has come, unless another has taken its place.
func (m *memory) noteHook(run dueRun, current manifest.ID, note string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	progress := plan.HookProgress{Phase: run.phase.ID(), Current: current, Note: note}
	if err != nil {
		progress.Failure = new(failureOf(err))
	}
	if key := run.phase.Release.Key; m.hookRunners[key] == run.runner && run.ctx.Err() == nil {
		m.hookProgress[key] = progress
	}
}

// noteRun enters a runner's progress in the record, unless another run has begun.
func (m *memory) noteRun(phase plan.HookPhase, run record.Run) {
	m.mu.Lock()
	defer m.mu.Unlock()
	entry := m.now.state.Releases[phase.Release.Key]
	if entry.Run.Count == phase.Run.Count && entry.Run.Stage == phase.Run.Stage {
		entry.Run = run
		m.setRelease(phase.Release.Key, entry)
	}
}

// endRunner asks for the pass that goes on from a runner.
func (m *memory) endRunner(run dueRun) {
	m.mu.Lock()
	if key := run.phase.Release.Key; m.hookRunners[key] == run.runner {
		delete(m.hookRunners, key)
	}
	m.mu.Unlock()
	run.runner.stop()
	close(run.runner.done)
	m.options.Notify(result.Subject(run.runner.label))
}

// retryHooks has the failed hooks of an addon run again. The caller holds the lock.
func (m *memory) retryHooks(label string) {
	for key, entry := range m.now.state.Releases {
		if entry.Addon != label {
			continue
		}
		if m.hookProgress[key].Failure != nil {
			delete(m.hookProgress, key)
		}
		if entry.Run.Failure != "" {
			entry.Run.Count, entry.Run.Failure = entry.Run.Count+1, ""
			m.setRelease(key, entry)
		}
	}
}
