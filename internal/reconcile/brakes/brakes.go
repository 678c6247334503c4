// Package brakes holds the deletes that the guards would let through but that the
// situation speaks against. Its decisions are pure functions of facts and of the
// history that the record keeps: it makes no request and reads no clock.
//
// To add a brake, write a function like those in objects.go, give it a row in
// table, and test it in the table of brakes_test.go.
package brakes

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Name is how people know a brake.
type Name string

// Operator is the name under which the pruner's own wait for a terminating custom
// resource is shown and approved.
const Operator Name = "operator"

// EndsByItself reports whether the brake's holds are a usual part of a change.
func (n Name) EndsByItself() bool { return n == Operator || n == "replacement" }

// brake is a row of table.
type brake struct {
	name  Name
	check func(*situation, pruner.Candidate) Hold
	// byFlag and byAnnotation say whether --allow-mass-prune lifts it, and whether
	// channeld.io/prune: allow does for one object. An approval lifts all.
	byFlag, byAnnotation bool
	// deletesOnly lets a release through.
	deletesOnly bool
	// doubtsSource is set if it suspects a mistake in the source, on which a rollback does not rest.
	doubtsSource bool
}

// table holds the brakes. The first that holds an object gives the reason.
var table = []brake{
	{name: "empty-source", check: emptySource, byFlag: true, doubtsSource: true},
	{name: "new-source", check: newSource, byFlag: true, doubtsSource: true},
	{name: "empty-file", check: emptyFile, byFlag: true, doubtsSource: true},
	{name: "broken-addon", check: brokenAddon, doubtsSource: true},
	{name: "unrecorded", check: unrecorded},
	{name: "namesake", check: namesake},
	{name: Operator, check: unlistedResources},
	{name: "replacement", check: replacement, doubtsSource: true},
	{name: "mass", check: mass, byFlag: true, doubtsSource: true},
	{name: "confirm", check: confirm, deletesOnly: true},
	{name: "critical", check: critical, byFlag: true, doubtsSource: true},
	{name: "address", check: address, byAnnotation: true, deletesOnly: true},
	{name: "external", check: external, byAnnotation: true, deletesOnly: true},
}

// Hold is why a brake holds an object. The zero value holds nothing.
type Hold struct {
	Brake  Name
	Reason string
	// Waits is set if it ends by itself once something is healthy, and Retry if the
	// brake could not tell, or rests on what no watch reports.
	Waits, Retry bool
	// Passes is set if the hold lasts only for as long as some requests are under way.
	Passes bool
}

// Facts are what the brakes decide on.
type Facts struct {
	Desired  *plan.Desired
	Catalog  *cluster.Catalog
	State    *record.State
	Controls record.Controls
	Now      time.Time
	// SourceErr is set if Desired is only what the source last held.
	SourceErr error

	// Limit is the percentage of the channel that may go at once.
	Limit          int
	AllowMassPrune bool
	// Size is how many objects the channel has, and SizeBefore how many it had when
	// the revision arrived, with those that it has adopted since.
	Size, SizeBefore int

	// Outstanding are the steps of the objects that are not as declared.
	Outstanding []plan.Step
	// Busy are the labels of the addons whose workers are still applying them.
	Busy sets.Set[string]
	// Unhealthy says, for the label of an addon with wait: true, what it waits for.
	Unhealthy map[string]string
	// Failing are the labels of the addons with an error that is no one object's.
	Failing sets.Set[string]
	// UnlistedResource is a custom kind that may have leftovers and cannot be listed.
	UnlistedResource schema.GroupKind

	// Details holds those of the objects that NeedsDetails, and of their replacements.
	Details map[manifest.ID]Details
	// Displaced are the Services whose address is all that keeps another from being created.
	Displaced sets.Set[types.UID]
	// Namesakes are the other channels of this name, by the namespace of their record.
	Namesakes    map[string]*record.State
	NamesakesErr error
}

// Decision is what brakes and controls make of the guards' verdicts.
type Decision struct {
	Verdicts []pruner.Verdict
	// Braked are the objects that a brake holds, and `prune approve` releases.
	Braked map[types.UID]Hold
	// Stopped are the objects that stay for a reason that no approval lifts, such as a control.
	Stopped sets.Set[types.UID]
	// Pending are the stopped objects that only wait: for a content to become good, or for the prune delay.
	Pending sets.Set[types.UID]
}

// situation is the facts, and what follows from them for all candidates at once.
type situation struct {
	*Facts
	// due are the candidates that neither a guard nor a control holds.
	due                  []pruner.Candidate
	disjoint, unrecorded sets.Set[string]
	brokenAddon          string
	newEmptyFiles        []string
	// criticalByAddon holds a critical workload that leaves each addon with no replacement.
	criticalByAddon map[string]manifest.ID
	waitingByAddon  map[string]Hold
	mass            string
}

func newSituation(f *Facts, verdicts []pruner.Verdict) *situation {
	s := &situation{
		Facts:           f,
		disjoint:        sets.New(slices.Concat(f.State.Brakes.Disjoint...)...),
		unrecorded:      sets.New(f.State.Brakes.Unrecorded...),
		newEmptyFiles:   newEmptyFiles(f, verdicts),
		criticalByAddon: criticalByAddon(f, verdicts),
	}
	for _, v := range verdicts {
		if v.Decision.Due() {
			s.due = append(s.due, v.Candidate)
		}
	}
	for _, addon := range f.Desired.Channel.Addons {
		if addon.Err != nil || len(addon.Unreachable) > 0 || f.Desired.Overrides[addon.Label].Err != nil {
			s.brokenAddon = addon.Name
		}
	}
	s.waitingByAddon = s.waitingWorkloads()
	s.mass = massReason(f, verdicts)
	return s
}

// Decide puts the verdicts that are due before the controls, and then the brakes.
func Decide(f *Facts, judged []pruner.Verdict, approved Approvals) Decision {
	d := Decision{Verdicts: slices.Clone(judged), Braked: map[types.UID]Hold{}, Stopped: sets.New[types.UID](), Pending: sets.New[types.UID]()}
	for i, v := range d.Verdicts {
		if decision, reason := Control(f, v.Candidate); v.Decision.Due() && reason != "" {
			d.Verdicts[i].Decision, d.Verdicts[i].Reason = decision, reason
			d.Stopped.Insert(v.UID)
		} else if reason := Trial(f, v.Candidate); reason != "" && (v.Decision.Due() || v.Decision == pruner.Held) {
			d.Postpone(i, reason)
		}
	}
	s := newSituation(f, d.Verdicts)
	for i, v := range d.Verdicts {
		if !v.Decision.Due() || approved.Brakes.Has(v.UID) {
			continue
		}
		if hold := s.firstHold(v); hold.Reason != "" {
			d.Verdicts[i].Decision, d.Verdicts[i].Reason = pruner.Held, hold.Reason
			d.Braked[v.UID] = hold
		}
	}
	return d
}

// Postpone makes the verdict at an index pending.
func (d Decision) Postpone(index int, reason string) {
	v := &d.Verdicts[index]
	v.Decision, v.Reason, v.Cause = pruner.Held, reason, manifest.ID{}
	d.Stopped.Insert(v.UID)
	d.Pending.Insert(v.UID)
}

func (s *situation) firstHold(v pruner.Verdict) Hold {
	for _, b := range table {
		lifted := b.byFlag && s.AllowMassPrune ||
			b.doubtsSource && s.Desired.TakenBack.Has(v.ID) ||
			b.byAnnotation && v.Annotations[manifest.PruneAnnotation] == manifest.PruneAllow ||
			b.deletesOnly && v.Decision == pruner.Releasable
		if lifted {
			continue
		}
		if hold := b.check(s, v.Candidate); hold.Reason != "" {
			hold.Brake = b.name
			return hold
		}
	}
	return Hold{}
}

// Has reports whether any verdict is one for which match is true.
func (d Decision) Has(match func(pruner.Decision) bool) bool {
	return slices.ContainsFunc(d.Verdicts, func(v pruner.Verdict) bool { return match(v.Decision) })
}
