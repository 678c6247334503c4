package reconcile

import (
	"cmp"
	"maps"
	"slices"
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

// fullPassEvery bounds the life of drift that the fields digest cannot see.
const fullPassEvery = time.Hour

// arrival is a revision, and the cluster as it finds it.
type arrival struct {
	revision  *revision.Revision
	desired   *plan.Desired
	effective effective
	scope     live.Scope
	own       []*live.Object
	// rebuilt is set if the record had to be made from the objects' marks.
	rebuilt bool
	notices []string
}

// needsArrival reports whether the desired state has to be worked out anew, even for the same revision.
func (m *memory) needsArrival(catalog *cluster.Catalog) bool {
	controls := m.controls()
	m.mu.Lock()
	now, standInsStale := m.now, m.standInsStale
	m.mu.Unlock()
	asked := len(controls.Rollbacks) > 0
	for label := range controls.Retries {
		asked = asked || now.isBack(label)
	}
	return now.stale || now.desired == nil || standInsStale || asked && m.options.Mode == Write || !now.desired.FitsScopes(catalog)
}

// beginArrival returns what an arrival starts from. A rollback that is decided after it takes another.
func (m *memory) beginArrival() record.State {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.standInsStale = false
	return m.now.state
}

// abandonArrival is for one that has failed.
func (m *memory) abandonArrival() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.standInsStale = true
}

func (m *memory) invalidateState() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now.stale = true
}

// resetState goes on from a stored record. It counts as stale until a revision has arrived.
func (m *memory) resetState(state record.State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ledger = result.NewLedger(&state)
	state.Problems, state.Omitted = nil, 0
	m.now.state, m.pruned = state, result.Pruned{}
	for _, addon := range m.addons {
		addon.summary = nil
	}
}

func (m *memory) noteUnreadable(unreadable *revision.Revision) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now.revision = unreadable
	m.now.state.Source = cmp.Or(m.now.state.Source, unreadable.Location.Shown)
	m.now.state.Hold = ""
}

// arrive widens the record for a revision, and has the brakes note what its applies
// are about to hide. It returns the labels of the addons that have changed, and
// changes nothing if the record would not fit.
func (m *memory) arrive(a arrival) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before, now := m.now, time.Now()
	changed := slices.Collect(maps.Keys(a.desired.Addons))
	if before.desired != nil && !before.stale {
		changed = a.desired.ChangedSince(before.desired)
	}
	leftovers := a.desired.Leftovers(a.own)

	state := withSource(before.state, a)
	state.Variables = m.options.Variables
	if before.state.FullPass.IsZero() {
		state.FullPass, state.Resynced = now.UTC().Truncate(time.Second), m.controls().Resync
	}
	if a.rebuilt {
		for kind := range m.cache.Unlisted() {
			state.Brakes.Unswept = append(slices.Clip(state.Brakes.Unswept), kind.String())
		}
	}
	state.Brakes = brakes.OnArrival(brakes.Arrival{
		Desired:   a.desired,
		State:     &state,
		Controls:  m.controls(),
		Own:       a.own,
		Leftovers: leftovers,
		Added:     m.addedWorkloads(a.desired, changed),
		Limit:     m.options.PruneLimit,
		Now:       now,
	})
	m.now = current{revision: a.revision, desired: a.desired, state: state}
	m.widen(slices.Concat(changed, live.AddonLabels(leftovers)))
	if grows(before.state, m.now.state) {
		if err := m.now.state.CheckSize(); err != nil {
			m.now = before
			return nil, err
		}
	}

	changed = append(changed, m.noteRollbacks(a.effective, before.desired)...)
	m.scope, m.scopeShrunk, m.notices = a.scope, true, slices.Concat(a.notices, a.effective.notices)
	if before.desired == nil || before.desired.Channel.Digest != a.desired.Channel.Digest {
		m.sizeBefore = len(a.own)
	}
	m.forgetRemoved(before.desired, changed, leftovers)
	m.seed(slices.Collect(maps.Keys(m.now.state.Addons)))
	return changed, nil
}

func withSource(state record.State, a arrival) record.State {
	state.Source, state.Query = a.revision.Location.Shown, a.revision.Location.Query
	state.ChannelFile, state.Namespace = a.desired.Channel.File, a.desired.Target.Namespace
	return state
}

// grows reports whether any addon's entry has been widened.
func grows(before, after record.State) bool { return !maps.Equal(before.Addons, after.Addons) }

func (m *memory) addedWorkloads(desired *plan.Desired, labels []string) (added []*plan.Object) {
	unlisted := m.cache.Unlisted()
	for _, object := range desired.ObjectsOf(labels) {
		if manifest.IsWorkload(object.GroupKind()) && unlisted[object.GroupKind()] == nil && m.cache.Object(object.ID) == nil {
			added = append(added, object)
		}
	}
	return added
}

// widen enters in the record all the places of some addons, after the brakes have
// noted the leftovers that it did not know of.
func (m *memory) widen(labels []string) {
	entries := map[string]*record.Addon{}
	for _, label := range labels {
		own, recorded := m.cache.OfAddon(label), m.now.state.Addons[label]
		leftovers := m.now.desired.Leftovers(own)
		m.addon(label).hasLeftovers = len(leftovers) > 0
		// An object that has lost its addon's label is in no addon, and is never pruned.
		if label != "" {
			m.now.state.Brakes = brakes.WithUnrecorded(m.now.state.Brakes, recorded, leftovers)
			entries[label] = result.Widen(recorded, label, m.now.desired.Addons[label], own)
		}
	}
	m.setAddons(entries)
}

// noteSweep takes in where a search of all kinds has found objects.
func (m *memory) noteSweep(scope live.Scope, notices []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.widen(live.AddonLabels(m.now.desired.Leftovers(m.cache.Own())))
	scope.Merge(m.scope)
	m.scope, m.scopeShrunk, m.notices = scope, true, notices
}

// noteListed takes in the leftovers of the kinds that can be listed again, and ends
// the wait for those that could not be when the record was rebuilt.
func (m *memory) noteListed(unlisted map[schema.GroupKind]error) {
	unswept := m.now.state.Brakes.Unswept
	still := slices.DeleteFunc(slices.Clone(unswept), func(kind string) bool { return unlisted[schema.ParseGroupKind(kind)] == nil })
	kinds := sets.KeySet(unlisted)
	if len(still) < len(unswept) || !kinds.IsSuperset(m.unlisted) {
		m.widen(live.AddonLabels(m.now.desired.Leftovers(m.cache.Own())))
		m.now.state.Brakes.Unswept = still
	}
	m.unlisted = kinds
}

// forgetRemoved drops the history of the objects that an earlier revision had
// already dropped, and that are gone. If one comes back it is new, and no drift.
func (m *memory) forgetRemoved(earlier *plan.Desired, changed []string, leftovers []*live.Object) {
	for id := range m.removed {
		if m.objects[id].Write == nil && m.cache.Object(id) == nil {
			delete(m.objects, id)
			m.removed.Delete(id)
		}
	}
	for _, object := range cmp.Or(earlier, &plan.Desired{}).ObjectsOf(changed) {
		m.removed.Insert(object.ID)
	}
	for _, object := range leftovers {
		m.removed.Insert(object.ID)
	}
	maps.DeleteFunc(m.removed, func(id manifest.ID, _ sets.Empty) bool { return m.now.desired.Objects[id] != nil })
}

// seed learns the fingerprints of some addons' objects from the record.
func (m *memory) seed(labels []string) {
	unlisted := m.cache.Unlisted()
	for _, label := range labels {
		recorded, addon := m.now.state.Addons[label], m.addon(label)
		if recorded == nil || addon.seeded {
			continue
		}
		addon.seeded = !slices.ContainsFunc(slices.Collect(maps.Keys(unlisted)), func(kind schema.GroupKind) bool { return recorded.Kinds[kind.String()] != nil })
		for _, object := range plan.Undrifted(recorded, m.cache.OfAddon(label), m.now.state.Jobs) {
			history := m.objects[object.ID]
			history.Applied = plan.FingerprintOf(object)
			m.objects[object.ID] = history
		}
	}
}

// startFullPass reports whether the pass for a request is a full one.
func (m *memory) startFullPass(request Request, now time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	full := !m.fullRunning && (request.Full || request.Fresh && !m.nextFullPass(now).After(now))
	if full {
		m.fullRunning, m.resyncAnswered = true, m.controls().Resync
	}
	return full
}

func (m *memory) abandonFullPass() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fullRunning = false
}

func (m *memory) nextFullPass(now time.Time) time.Time {
	state, asked := m.now.state, m.controls().Resync
	// A clock that has been set back must not put it off.
	if asked != "" && asked != state.Resynced || state.FullPass.After(now.Add(fullPassEvery)) {
		return now
	}
	return state.FullPass.Add(fullPassEvery)
}
