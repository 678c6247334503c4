package pruner

import (
	"errors"
	"slices"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// operator describes an addon whose CRDs may have left the source and still stay in the cluster.
type operator struct {
	// definitions are the addon's CRDs that are no longer declared and are not being deleted.
	definitions []*cluster.Object
	// declares is set if the addon still declares any object.
	declares bool
	// runs is set if the addon still declares a workload, and ran is set if a workload has left the addon.
	runs, ran bool

	asked bool
	hold  *hold
	err   error
}

// leaves reports whether the whole addon is leaving, or at least all of its workloads.
func (o *operator) leaves() bool { return !o.declares || o.ran && !o.runs }

// runsOperator holds all the objects of a leaving addon while one of the addon's remaining CRDs has instances. The
// addon's operator still has to look after those instances.
func runsOperator(r *review, candidate Candidate) (*hold, error) {
	o := r.operators()[candidate.Addon()]
	if o == nil || len(o.definitions) == 0 || !o.leaves() {
		return nil, nil
	}
	if !o.asked {
		o.hold, o.err = r.operatorsWork(o)
		o.asked = true
	}
	return o.hold, o.err
}

func (r *review) operatorsWork(o *operator) (first *hold, err error) {
	for _, crd := range o.definitions {
		instances, failure := r.instances(crd)
		err = firstError(err, failure)
		if first == nil && instances != nil && !errors.Is(err, errUnread) {
			instances.reason = "stays with its addon, whose " + crd.String() + " " + instances.reason
			first = instances
		}
	}
	return first, err
}

func (r *review) operators() map[string]*operator {
	if r.derived.operators != nil {
		return r.derived.operators
	}
	operators := map[string]*operator{}
	note := func(addon string, object *cluster.Object) {
		if operators[addon] == nil {
			operators[addon] = &operator{}
		}
		o := operators[addon]
		declared, isWorkload := r.pruner.Declared[object.ID] != nil, manifest.IsWorkload(object.GroupKind())
		o.declares = o.declares || declared
		o.runs = o.runs || declared && isWorkload
		o.ran = o.ran || !declared && isWorkload
		if !declared && object.GroupKind() == manifest.CRD && !r.going.Has(object.UID) && !object.Terminating {
			o.definitions = append(o.definitions, object)
			slices.SortFunc(o.definitions, func(a, b *cluster.Object) int { return a.Compare(b.ID) })
		}
	}
	for _, object := range r.pruner.Live {
		note(object.Marks().Addon, object)
	}
	for _, v := range r.verdicts {
		if r.pruner.own(v.UID) == nil && (v.Decision != Kept || keepReason(v.Object) != "") {
			note(v.Addon(), v.Object)
		}
	}
	r.derived.operators = operators
	return operators
}
