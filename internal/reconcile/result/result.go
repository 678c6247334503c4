package result

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/pkg/manifest"
)

// Result is all that a pass did and found, in the addons that it covered.
type Result struct {
	Revision string
	// Outcomes has no entry for an unchanged object. AsDeclared counts the objects that the cluster now has as they are
	// declared.
	Outcomes   []Outcome
	AsDeclared int
	// Hold, if set, is what `prune approve` takes to release the braked deletes.
	Hold string
	// Err is set if the pass could not be finished.
	Err error
	// Full is set if a full pass has ended.
	Full bool
	// Arrived is set for the first pass with this revision.
	Arrived bool
	// Unjudged is set if a content is on trial, and the pass has not checked health.
	Unjudged bool

	// Reword are the labels of the addons whose problems have a newer text than the record has. RewordAt is when the
	// record may be updated with that text.
	Reword   []string
	RewordAt time.Time

	Outlook Outlook
	// Next says when each subject needs another pass. It covers the subjects that this pass has handled or affected.
	Next map[Subject]Next
}

// Count returns how many outcomes have one of the actions.
func (r *Result) Count(actions ...Action) int { return Count(r.Outcomes, actions...) }

// Unchanged returns how many objects were already as declared, and needed no write.
func (r *Result) Unchanged() int {
	applied := sets.New[manifest.ID]()
	for _, o := range r.Outcomes {
		if o.Action.Applies() {
			applied.Insert(o.Object)
		}
	}
	for _, o := range r.Outcomes {
		if o.Action == Failed || o.Action == Waiting {
			applied.Delete(o.Object)
		}
	}
	return max(0, r.AsDeclared-len(applied))
}

// Summary counts the outcomes: "2 created, 1 held, 14 unchanged".
func (r *Result) Summary() string {
	var counts []string
	for _, action := range Actions {
		count := r.Count(action)
		if action == Unchanged {
			count = r.Unchanged()
		}
		if count > 0 && action != Notice {
			counts = append(counts, strconv.Itoa(count)+" "+string(action))
		}
	}
	return cmp.Or(strings.Join(counts, ", "), "nothing to do")
}

// After returns the result merged with the changes of an earlier result. Each change of an object appears once.
// progressed is true if r has a change that the earlier result lacks.
func (r *Result) After(earlier *Result) (merged *Result, progressed bool) {
	type change struct {
		id      manifest.ID
		removal bool
	}
	seen := sets.New[change]()
	isNewChange := func(o Outcome) bool {
		c := change{o.Object, !o.Action.Applies()}
		isNew := o.Action.Changes() && !seen.Has(c)
		if isNew {
			seen.Insert(c)
		}
		return isNew
	}
	total := *r
	total.Outcomes = slices.DeleteFunc(slices.Clone(earlier.Outcomes), func(o Outcome) bool { return !isNewChange(o) })
	for _, o := range r.Outcomes {
		isNew := isNewChange(o)
		if isNew || !o.Action.Changes() {
			total.Outcomes = append(total.Outcomes, o)
		}
		progressed = progressed || isNew
	}
	Sort(total.Outcomes)
	return &total, progressed
}

// Unfinished is the result of a pass that an error has ended.
func Unfinished(err error, changes ...Outcome) *Result {
	r := &Result{Err: err, Outcomes: changes, Outlook: OutlookOf(plan.BlockerOf(err))}
	r.Schedule(Everything, Next{Retry: true})
	return r
}
