package reconcile

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source/revision"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// memory is all that passes share. Its methods make no request: each takes the
// lock, hands values to the pure packages, and keeps the values that they return.
type memory struct {
	options  Options
	cache    *live.Cache
	controls func() record.Controls

	mu  sync.Mutex
	now current
	// scope is where the channel may have objects, and scopeShrunk is set if that may be less by now.
	scope       live.Scope
	scopeShrunk bool
	// removed are the objects that have a history and are no longer declared.
	removed sets.Set[manifest.ID]
	// unlisted are the kinds that the last prune could not see.
	unlisted sets.Set[schema.GroupKind]
	objects  plan.Memory
	addons   map[string]*addonMemory

	// hookRunners and hookProgress are by the key of a release.
	hookRunners  map[manifest.ReleaseKey]*hookRunner
	hookProgress map[manifest.ReleaseKey]plan.HookProgress
	// trials is by label. keptUnused is set if a kept content may no longer be needed, and
	// standInsStale if the desired state no longer has the right ones.
	trials                    map[string]plan.TrialNote
	keptUnused, standInsStale bool
	// notified, once set, stands for that of the state, which may be loaded again at any time.
	notified map[string]string
	// notices are the channel's own, since the revision arrived.
	notices []string
	// sizeBefore is brakes.Facts.SizeBefore.
	sizeBefore int
	pruned     result.Pruned
	ledger     result.Ledger
	// reworded is when the record last followed the wording of what is not ready.
	reworded    time.Time
	fullRunning bool
	// resyncAnswered is the value of the resync control when the full pass began.
	resyncAnswered string
}

// current is the revision that passes work on, and the record as it is to be.
type current struct {
	revision *revision.Revision
	desired  *plan.Desired
	state    record.State
	// stale is set if the state has to be taken from the stored record.
	stale bool
}

func (c current) isBack(label string) bool {
	return c.state.Addons[label] != nil && c.state.Addons[label].Rollback.IsBack()
}

// addonMemory is what is remembered of the addon with a label.
type addonMemory struct {
	// summary is nil until a pass has summed the addon up.
	summary *result.Summary
	// writers counts the passes that are applying its objects, and will sum it up.
	writers int
	// underWay counts its applies that have been sent and not answered.
	underWay int
	// late are the changes that were answered after their pass had gone on.
	late         []result.Outcome
	followUpErr  error
	hasLeftovers bool
	// seeded is set once the record's digest has been turned into fingerprints.
	seeded bool
	watch  trialWatch
	// inHistory is the content that the history has last been told of.
	inHistory string
}

func newMemory(options Options, cache *live.Cache, controls func() record.Controls) *memory {
	return &memory{
		options:  options,
		cache:    cache,
		controls: controls,
		now:      current{stale: true},
		objects:  plan.Memory{},
		removed:  sets.New[manifest.ID](),
		addons:   map[string]*addonMemory{},
		ledger:   result.Ledger{},
		trials:   map[string]plan.TrialNote{},

		hookRunners:  map[manifest.ReleaseKey]*hookRunner{},
		hookProgress: map[manifest.ReleaseKey]plan.HookProgress{},
	}
}

func (m *memory) addon(label string) *addonMemory {
	if m.addons[label] == nil {
		m.addons[label] = &addonMemory{}
	}
	return m.addons[label]
}

func (m *memory) current() current {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.now
}

// record returns the state to save.
func (m *memory) record() record.State {
	m.mu.Lock()
	defer m.mu.Unlock()
	state := m.now.state
	state.Problems, state.Omitted = m.ledger.Sample()
	if m.notified != nil {
		state.Notified = m.notified
	}
	return state
}

func (m *memory) brakeHistory() record.BrakeHistory { return m.current().state.Brakes }

func (m *memory) totals() Totals {
	m.mu.Lock()
	defer m.mu.Unlock()
	held, failed := m.ledger.Totals()
	return Totals{Addons: m.now.state.Addons, Held: held, Failed: failed, Revision: m.now.state.Revision}
}

// input returns what plans are made from. The lock must be held for as long as it is used.
func (m *memory) input(catalog *cluster.Catalog) *plan.Input {
	return &plan.Input{
		Desired:       m.now.desired,
		Live:          m.cache.Object,
		Unlisted:      m.cache.Unlisted(),
		Catalog:       catalog,
		State:         &m.now.state,
		Controls:      brakes.ResolveKinds(m.controls(), catalog),
		Memory:        m.objects,
		Trials:        m.trials,
		RollbackAfter: m.options.RollbackAfter,
		Writes:        m.options.Mode == Write,
		Hooks:         m.hookProgress,
		Redrawn:       m.options.Rendering.Redrawn(),
		Now:           time.Now(),
		QuietAt:       m.now.revision.Edited.Add(m.options.PruneDelay),
		Adopt:         m.options.Adopt,
		Health:        m.options.Watch,
	}
}

// addonsPerLock is how many addons a pass works on before it lets others have the lock.
const addonsPerLock = 25

// inTurns calls work for a few of the labels at a time, with the lock held.
func (m *memory) inTurns(labels []string, catalog *cluster.Catalog, work func(*plan.Input, []string)) {
	for some := range slices.Chunk(labels, addonsPerLock) {
		m.mu.Lock()
		work(m.input(catalog), some)
		m.mu.Unlock()
	}
}

// setAddons changes entries of the record, where nil removes one. Earlier states
// keep their map.
func (m *memory) setAddons(entries map[string]*record.Addon) {
	maps.DeleteFunc(entries, func(label string, entry *record.Addon) bool { return m.now.state.Addons[label] == entry })
	if len(entries) == 0 {
		return
	}
	addons := maps.Clone(m.now.state.Addons)
	maps.Copy(addons, entries)
	for label, entry := range entries {
		if entry == nil {
			delete(addons, label)
		}
	}
	m.now.state.Addons = addons
}

// subjectsOf returns what needs a pass for a change that a watch has seen.
func (m *memory) subjectsOf(change live.Change) []result.Subject {
	if change.Before == nil && change.After == nil {
		return []result.Subject{result.Everything}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	subjects := sets.New[result.Subject]()
	for _, object := range []*live.Object{change.Before, change.After} {
		if object == nil || m.now.desired == nil {
			continue
		}
		if marks := object.Marks(); marks.Addon != "" && marks.BelongTo(m.options.Channel, m.options.StateNamespace) {
			subjects.Insert(result.Subject(marks.Addon))
		}
		if declared := m.now.desired.Objects[object.ID]; declared != nil {
			subjects.Insert(result.Subject(declared.Marks.Addon))
			m.noteJobFailure(declared, change.After)
		}
		// The echo of a write that is under way is no news: its pass looks at the object afterwards.
		if w := m.objects[object.ID].Write; w != nil && w.Started && !w.Reapply {
			subjects.Delete(result.Subject(w.Marks.Addon))
		}
	}
	return subjects.UnsortedList()
}

// noteJobFailure does not wait for a pass, which a self-removing Job may not live to see.
func (m *memory) noteJobFailure(declared *plan.Object, job *live.Object) {
	if declared.SelfRemoving && job != nil && job.Failed && job.Marks().Hash == declared.Marks.Hash {
		history := m.objects[job.ID]
		history.JobFailure = job.Unready
		m.objects[job.ID] = history
	}
}

// scopeOf returns the labels of the addons that a pass covers, and what to track for them.
func (m *memory) scopeOf(subjects []result.Subject, changed []string, everything bool) ([]string, live.Tracking) {
	m.mu.Lock()
	defer m.mu.Unlock()
	labels := sets.New(changed...)
	for _, subject := range subjects {
		if subject.IsAddon() {
			labels.Insert(string(subject))
		}
	}
	if everything {
		labels = labels.Union(sets.KeySet(m.now.state.Addons)).Union(sets.KeySet(m.ledger)).Delete("")
	}
	maps.DeleteFunc(labels, func(label string, _ sets.Empty) bool {
		return m.now.desired.Addons[label] != nil && errors.Is(m.now.desired.Addons[label].Err, plan.ErrUnread)
	})
	tracking := live.Tracking{Scope: m.scope, Versions: m.now.desired.Versions}
	if !everything && !slices.Contains(subjects, result.Prune) {
		tracking.Scope = live.Scope{}
		for label := range labels {
			if recorded := m.now.state.Addons[label]; recorded != nil {
				tracking.Scope.Merge(recorded.Scope())
			}
		}
	}
	tracking.Recorded = tracking.Scope
	return sets.List(labels), tracking
}

// listed leaves out the addons with a kind that is still being listed. They get a
// pass when that has ended.
func (m *memory) listed(labels []string) (listed []string, slow bool) {
	state, count := m.current().state, len(labels)
	for kind, err := range m.cache.Unlisted() {
		if errors.Is(err, live.ErrStillListing) {
			labels = slices.DeleteFunc(labels, func(label string) bool {
				return state.Addons[label] != nil && state.Addons[label].Kinds[kind.String()] != nil
			})
		}
	}
	return labels, len(labels) < count
}

func (m *memory) narrowScope() (scope live.Scope, narrowed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.scopeShrunk || m.fullRunning {
		return nil, false
	}
	m.scope, m.scopeShrunk = m.now.state.Scope(), false
	return m.scope, true
}
