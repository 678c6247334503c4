// Package brakes holds deletes that the guards allow, but that look like a mistake or would be hard to undo. Its
// decisions are pure functions of facts and of the history that the record keeps. It makes no request and reads no
// clock.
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

// Name is the name of a brake, as messages and the docs show it.
type Name string

// Operator is the name under which the pruner's own wait for a terminating custom
// resource is shown and approved.
const Operator Name = "operator"

// EndsByItself reports whether the brake's holds are a normal part of a change, and usually need no approval.
func (n Name) EndsByItself() bool { return n == Operator || n == "replacement" }

// brake is a row of table.
type brake struct {
	name  Name
	check func(*situation, pruner.Candidate) Hold
	// byFlag is set if --allow-mass-prune lifts the brake. byAnnotation is set if channeld.io/prune: allow lifts the
	// brake for one object. An approval lifts every brake.
	byFlag, byAnnotation bool
	// deletesOnly is set if the brake does not hold an object that only loses channeld's marks.
	deletesOnly bool
	// doubtsSource is set if the brake suspects a mistake in the source. Such a brake does not hold the deletes of a
	// rollback, because a rollback does not use the source.
	doubtsSource bool
}

// table holds the brakes. The first brake that holds an object gives the reason.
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
	// Waits is set if the hold ends by itself once something is healthy. Retry is set if the brake could not decide, or
	// if the hold depends on something that no watch reports.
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
	// Size is how many objects the channel has. SizeBefore is how many objects it had when the revision arrived, plus the
	// objects that it has adopted since.
	Size, SizeBefore int

	// Outstanding are the steps of the objects that are not as declared.
	Outstanding []plan.Step
	// Busy are the labels of the addons whose workers are still applying them.
	Busy sets.Set[string]
	// Unhealthy holds what each addon with wait: true is waiting for, by the addon's label.
	Unhealthy map[string]string
	// Failing are the labels of the addons with an error that does not belong to a single object.
	Failing sets.Set[string]
	// UnlistedResource is a custom kind that may have leftovers and cannot be listed.
	UnlistedResource schema.GroupKind

	// Details holds the details of the candidates for which NeedsDetails is true, and of their replacements.
	Details map[manifest.ID]Details
	// Displaced are the old Services whose address is the only thing that keeps a new Service from being created.
	Displaced sets.Set[types.UID]
	// Namesakes are the other channels with the same name, by the namespace of their record.
	Namesakes    map[string]*record.State
	NamesakesErr error
}

// Decision holds the guards' verdicts after the controls and the brakes have been applied to them.
type Decision struct {
	Verdicts []pruner.Verdict
	// Braked are the objects that a brake holds, and `prune approve` releases.
	Braked map[types.UID]Hold
	// Stopped are the objects that stay for a reason that no approval lifts, such as a control.
	Stopped sets.Set[types.UID]
	// Pending are the stopped objects that only wait: for a content to become good, or for the prune delay.
	Pending sets.Set[types.UID]
}

// situation holds the facts, and the conclusions from them that are the same for all candidates.
type situation struct {
	*Facts
	// due are the candidates that neither a guard nor a control holds.
	due                  []pruner.Candidate
	disjoint, unrecorded sets.Set[string]
	brokenAddon          string
	newEmptyFiles        []string
	// criticalByAddon holds, for each addon, a critical workload that leaves the addon with no replacement.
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

// Decide checks each verdict that is due, first against the controls and then against the brakes.
func Decide(f *Facts, judged []pruner.Verdict, approved Approvals) Decision {
	d := Decision{
		Verdicts: slices.Clone(judged),
		Braked:   map[types.UID]Hold{},
		Stopped:  sets.New[types.UID](),
		Pending:  sets.New[types.UID](),
	}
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

// Has reports whether match is true for the decision of any verdict.
func (d Decision) Has(match func(pruner.Decision) bool) bool {
	return slices.ContainsFunc(d.Verdicts, func(v pruner.Verdict) bool { return match(v.Decision) })
}
