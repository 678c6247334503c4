package release

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/mailbox"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// Manager looks after the releases of one addon. The addon's worker owns it, so it needs no lock. Hooks may take
// minutes, so they run in the background and send their news here.
type Manager struct {
	runners  map[manifest.ReleaseKey]*runner
	progress map[manifest.ReleaseKey]progress
	news     mailbox.Box[news]
	// running counts the runners that have not ended, including those that have been stopped.
	running int
}

// runner is the goroutine that runs one phase.
type runner struct {
	phase Phase
	stop  context.CancelFunc
	// done is closed when the goroutine has ended.
	done chan struct{}
}

// news is what a runner tells its manager. Each field but from is optional.
type news struct {
	from     *runner
	change   *result.Outcome
	progress *progress
	// run is how far the phase has come. entered is closed once the draft of the record has that.
	run     *record.Run
	entered chan struct{}
	ended   bool
}

// NewManager returns a manager with no hooks running.
func NewManager() *Manager {
	return &Manager{runners: map[manifest.ReleaseKey]*runner{}, progress: map[manifest.ReleaseKey]progress{}}
}

// Idle reports whether no hook is running.
func (m *Manager) Idle() bool { return m.running == 0 }

// TakeNews takes in what the hooks have done since the last call, and returns their changes.
func (m *Manager) TakeNews(t *env.Turn) (changes []result.Outcome) {
	for _, n := range m.news.Take() {
		key := n.from.phase.Release.Key
		isCurrent := m.runners[key] == n.from
		if n.change != nil {
			changes = append(changes, *n.change)
		}
		if n.progress != nil && isCurrent && m.progress[key].phase == n.progress.phase {
			m.progress[key] = *n.progress
		}
		if n.run != nil {
			enterRun(t, n.from.phase, *n.run)
		}
		if n.entered != nil {
			close(n.entered)
		}
		if n.ended {
			m.running--
		}
		if n.ended && isCurrent {
			delete(m.runners, key)
		}
	}
	return changes
}

// Decide is the plan.Restraint of the addon's releases.
func (m *Manager) Decide(t *env.Turn, in *plan.Input, made plan.Plan) (decisions []Decision) {
	if in.Frozen() {
		return nil
	}
	for _, release := range made.Addon.Releases {
		s := situation{in: in, made: made, release: release, progress: m.progress[release.Key]}
		s.running = m.runners[release.Key] != nil
		s.regenerated = t.Rendering.Redrawn().Has(release.Key)
		decisions = append(decisions, s.decide())
	}
	return decisions
}

// RunHooks starts the phases that are due, and stops the runners whose turn is over.
func (m *Manager) RunHooks(ctx context.Context, t *env.Turn, decisions []Decision) {
	wanted := sets.New[manifest.ReleaseKey]()
	for _, decision := range decisions {
		if len(decision.Due.Hooks) == 0 || decision.Begins {
			continue
		}
		wanted.Insert(decision.Key)
		isRecorded := t.Record.State().Releases[decision.Key].Run == decision.Due.Run
		if isRecorded && m.needsRunner(decision.Due, t.Retry) {
			m.start(ctx, t, decision.Due)
		}
	}
	for key, running := range m.runners {
		// A runner whose hook has failed is still honouring the delete policies.
		if !wanted.Has(key) && t.Record.State().Releases[key].Run.Failure == "" {
			running.stop()
			delete(m.progress, key)
		}
	}
}

// needsRunner reports whether a phase that is due has to be started.
func (m *Manager) needsRunner(due Phase, retry bool) bool {
	switch started := m.progress[due.Release.Key]; {
	case started.phase != due.ID():
		return true
	case started.failure != nil:
		return retry
	default:
		// A phase that has ended is due again if somebody has restored an older record.
		return m.runners[due.Release.Key] == nil
	}
}

func (m *Manager) start(ctx context.Context, t *env.Turn, phase Phase) {
	key := phase.Release.Key
	previous, started := m.runners[key], &runner{phase: phase, done: make(chan struct{})}
	ctx, started.stop = context.WithCancel(ctx)
	m.runners[key], m.progress[key] = started, progress{phase: phase.ID()}
	m.running++
	run := &hookRun{turn: t, phase: phase, tell: func(n news) {
		n.from = started
		m.news.Post(n)
		t.Wake()
	}}
	execute := func() {
		defer close(started.done)
		defer started.stop()
		if previous != nil {
			previous.stop()
			<-previous.done
		}
		run.execute(ctx)
	}
	if t.Writes() {
		t.Tasks.Go(execute)
	} else {
		execute() // A preview waits for nothing, and a diff must have all of it.
	}
}

// Retry has the addon's failed hooks run again.
func (m *Manager) Retry(t *env.Turn) {
	maps.DeleteFunc(m.progress, func(_ manifest.ReleaseKey, started progress) bool { return started.failure != nil })
	entries := map[manifest.ReleaseKey]record.Release{}
	for key, entry := range t.Record.State().Releases {
		if entry.Addon == t.Label && entry.Run.Failure != "" {
			entry.Run.Count, entry.Run.Failure = entry.Run.Count+1, ""
			entries[key] = entry
		}
	}
	store(t, entries)
}
