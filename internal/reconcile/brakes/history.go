package brakes

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// maxEmptyFiles limits the size of the record. Any further empty files always count as new.
const maxEmptyFiles = 1000

// Arrival is the state of the cluster when a revision arrives, before anything of the revision is applied.
type Arrival struct {
	Desired  *plan.Desired
	State    *record.State
	Controls record.Controls
	// Own are the channel's live objects. Leftovers are the live objects that are not declared.
	Own, Leftovers []*live.Object
	// Unseen counts the declared objects that the record knows of, and whose kinds are still being listed.
	Unseen int
	// Added are the declared workloads that are not among Own.
	Added []*plan.Object
	Limit int
	Now   time.Time
}

// OnArrival returns the history with the evidence that the brakes will need later. After the applies, the channel
// looks normal again, and that evidence would be gone.
func OnArrival(a Arrival) record.BrakeHistory {
	h := a.State.Brakes
	frozen := func(object *live.Object) bool { return a.Desired.Frozen(object.Marks().Addon, a.Controls, a.Now) }
	screen := pruner.Pruner{Channel: a.Desired.Target.Channel}
	size := len(a.Own) + a.Unseen
	deletes, inSource := 0, size-len(a.Leftovers)
	for _, object := range a.Leftovers {
		if !frozen(object) && screen.Screen(pruner.Candidate{Object: object.Object}).Decision == pruner.Deletable {
			deletes++
		}
		if frozen(object) && a.Desired.Addons[object.Marks().Addon] != nil {
			inSource++
		}
	}

	h = withoutDeclared(h, a)
	if inSource == 0 && slices.ContainsFunc(a.Leftovers, func(o *live.Object) bool { return !frozen(o) }) {
		if uids := shortUIDs(a.Own).Delete(slices.Concat(h.Disjoint...)...); len(uids) > 0 {
			h.Disjoint = append(slices.Clip(h.Disjoint), sets.List(uids))
		}
	}
	if h.Baseline == 0 && isMass(deletes, size, a.Limit) {
		h.Baseline = size
	}
	// The size counts neither leftovers that were waiting for their delete, nor objects that were never created.
	if peak := min(declaredBefore(a.State), size); deletes > 0 && peak > max(len(a.Desired.Objects), massFloor) {
		h.Peaks = withPeak(h.Peaks, peak, a.Now)
	}
	h.Replacements = withReplacements(h.Replacements, a)
	return h
}

func declaredBefore(state *record.State) (count int) {
	for _, addon := range state.Addons {
		count += addon.Objects
	}
	return count
}

// withoutDeclared removes the objects that are declared again from the history.
func withoutDeclared(h record.BrakeHistory, a Arrival) record.BrakeHistory {
	if len(h.Disjoint)+len(h.Unrecorded) == 0 {
		return h
	}
	declared := shortUIDs(a.Own).Difference(shortUIDs(a.Leftovers))
	// If the source declares even one object of a group, it is the channel's right source. The rest of the group have
	// then left the source in the ordinary way.
	anyDeclared := func(group []string) bool { return declared.HasAny(group...) }
	h.Disjoint = slices.DeleteFunc(slices.Clone(h.Disjoint), anyDeclared)
	h.Unrecorded = slices.DeleteFunc(slices.Clone(h.Unrecorded), declared.Has)
	return h
}

// withReplacements pairs each workload that has left with its likely replacements. A replacement is a new workload of
// the same kind, in the same addon or with the same name.
func withReplacements(known map[string][]manifest.ID, a Arrival) map[string][]manifest.ID {
	next := maps.Clone(known)
	for _, old := range a.Leftovers {
		if !manifest.IsWorkload(old.GroupKind()) {
			continue
		}
		uid := record.ShortUID(old.UID)
		for _, added := range a.Added {
			related := added.Marks.Addon == old.Marks().Addon || added.Name == old.Name
			if related && added.GroupKind() == old.GroupKind() && !slices.Contains(next[uid], added.ID) {
				if next == nil {
					next = map[string][]manifest.ID{}
				}
				next[uid] = append(slices.Clip(next[uid]), added.ID)
			}
		}
	}
	return next
}

// WithUnrecorded adds to the history each leftover that is in a place where the addon's record has no objects. addon
// may be nil.
func WithUnrecorded(h record.BrakeHistory, addon *record.Addon, leftovers []*live.Object) record.BrakeHistory {
	var found []string
	for _, object := range leftovers {
		if !addon.Covers(object.ID) || slices.Contains(h.Unswept, object.GroupKind().String()) {
			found = append(found, record.ShortUID(object.UID))
		}
	}
	if len(found) > 0 {
		h.Unrecorded = sets.List(sets.New(h.Unrecorded...).Insert(found...))
	}
	return h
}

// Aftermath is the cluster as a prune leaves it.
type Aftermath struct {
	// Judged are the guards' verdicts. Decision holds the same verdicts after the controls and the brakes.
	Judged   []pruner.Verdict
	Decision Decision
	// Leftovers are the undeclared objects that remain. Frozen counts the leftovers that belong to frozen addons.
	// AllListed is false if there may be more leftovers.
	Leftovers []*live.Object
	Frozen    int
	AllListed bool
	// Approved is set if a person has just approved a held delete.
	Approved bool
}

// AfterPrune returns the history without what no longer matters.
func AfterPrune(f *Facts, a Aftermath) record.BrakeHistory {
	h := f.State.Brakes
	holding := sets.New[Name]()
	for _, hold := range a.Decision.Braked {
		holding.Insert(hold.Brake)
	}
	outstanding := a.Frozen
	for _, v := range a.Decision.Verdicts {
		if v.Decision.Due() || v.Decision == pruner.Held || v.Decision == pruner.Deferred || v.Decision == pruner.Failed {
			outstanding++
		}
	}

	if count := countDeletes(f, a.Judged); outstanding > massFloor && isMass(count.deletes, count.size, f.Limit) {
		h.Baseline = count.size
	} else if outstanding <= massFloor && a.AllListed {
		h.Baseline = 0
	}
	h.Peaks = unexpired(h.Peaks, f.Now)
	if a.Approved || f.AllowMassPrune {
		h.Peaks = nil
	} else if len(h.Peaks) > 0 {
		h.Peaks[0].Holding = holding.Has("mass") || h.Peaks[0].Holding && outstanding > 0
	}
	if a.AllListed {
		h = withOnly(h, shortUIDs(a.Leftovers))
	}
	if !mayBeRenamed(f, a.Decision.Verdicts) {
		files := f.Desired.Channel.EmptyFiles()
		h.EmptyFiles = nil
		for _, file := range files[:min(len(files), maxEmptyFiles)] {
			h.EmptyFiles = append(h.EmptyFiles, fileDigest(file))
		}
	}
	return h
}

func mayBeRenamed(f *Facts, verdicts []pruner.Verdict) bool {
	s := situation{Facts: f, newEmptyFiles: newEmptyFiles(f, verdicts)}
	return slices.ContainsFunc(verdicts, func(v pruner.Verdict) bool {
		return v.Decision == pruner.Held && s.renamedTo(v.Candidate) != ""
	})
}

// withOnly removes all objects from the history other than the given objects.
func withOnly(h record.BrakeHistory, uids sets.Set[string]) record.BrakeHistory {
	only := func(group []string) []string {
		return slices.DeleteFunc(slices.Clone(group), func(uid string) bool { return !uids.Has(uid) })
	}
	var disjoint [][]string
	for _, group := range h.Disjoint {
		if rest := only(group); len(rest) > 0 {
			disjoint = append(disjoint, rest)
		}
	}
	h.Disjoint, h.Unrecorded = disjoint, only(h.Unrecorded)
	h.Replacements = maps.Clone(h.Replacements)
	maps.DeleteFunc(h.Replacements, func(uid string, _ []manifest.ID) bool { return !uids.Has(uid) })
	return h
}

// Survives reports whether the stored history already has every part of h that a crash must not lose.
func Survives(h, stored record.BrakeHistory) bool {
	return slices.EqualFunc(h.Disjoint, stored.Disjoint, slices.Equal) &&
		slices.Equal(h.Unrecorded, stored.Unrecorded) &&
		slices.Equal(h.Unswept, stored.Unswept) &&
		h.Baseline == stored.Baseline &&
		maps.EqualFunc(h.Replacements, stored.Replacements, slices.Equal)
}

func shortUIDs(objects []*live.Object) sets.Set[string] {
	uids := sets.New[string]()
	for _, object := range objects {
		uids.Insert(record.ShortUID(object.UID))
	}
	return uids
}
