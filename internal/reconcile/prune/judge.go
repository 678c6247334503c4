package prune

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// judge asks the pruner and the brakes on behalf of one prune, unless the last
// prune's answers still hold.
type judge struct {
	env  *env.Env
	in   *input
	made *pruner.Pruner
}

// guardsPruner is made only when it is needed, because that goes through every object of the channel.
func (j *judge) guardsPruner() *pruner.Pruner {
	if j.made != nil {
		return j.made
	}
	j.made = j.env.Guards(j.in.facts.Desired)
	for _, step := range j.in.facts.Outstanding {
		if step.Live != nil && j.env.Cache.OwnObject(step.Object.ID) == nil {
			j.made.Live = append(j.made.Live, step.Live.Object)
		}
	}
	return j.made
}

// found is the candidates for some rules and leftovers.
type found struct {
	key        string
	candidates []pruner.Candidate
	err        error
}

func (j *judge) find(ctx context.Context, last found, recheck bool) found {
	if len(j.in.rules) == 0 {
		return found{}
	}
	rules, _ := json.Marshal(j.in.rules) // they are all strings
	parts := []string{string(rules)}
	for _, object := range j.in.leftovers {
		parts = append(parts, string(object.UID)+object.ResourceVersion+strconv.FormatBool(object.Terminating))
	}
	slices.Sort(parts)
	next := found{key: manifest.Hash(parts...)}

	// No watch tells of a list that works again, or of objects without our marks.
	isUnmarked := func(c pruner.Candidate) bool { return c.Marks().Channel == "" }
	unwatched := last.err != nil || slices.ContainsFunc(last.candidates, isUnmarked)
	if next.key == last.key && (!recheck || !unwatched) {
		return last
	}
	if last.err != nil {
		_, _ = j.env.Connection.Refresh(ctx) // if it fails, so does what follows
	}
	next.candidates, next.err = j.guardsPruner().Find(ctx, j.in.rules)
	return next
}

func (f found) stillUndeclared(facts *brakes.Facts) []pruner.Candidate {
	return slices.DeleteFunc(slices.Clone(f.candidates), func(c pruner.Candidate) bool {
		return facts.Desired.Manifests[c.ID] != nil || facts.Desired.Frozen(c.Addon(), facts.Controls, facts.Now)
	})
}

// judgement is the guards' verdicts on some candidates.
type judgement struct {
	key      string
	verdicts []pruner.Verdict
	// fresh is set if this very prune has made it.
	fresh bool

	// reviewed are the holds that follow from sparing what reviewedFor names.
	reviewedFor string
	reviewed    []pruner.Verdict
}

func (j judgement) expired() judgement { return judgement{verdicts: j.verdicts} }

// guards keeps the last verdicts while the candidates and the manifests that hold
// them are the same. With recheck it also makes sure of the live objects that do.
func (j *judge) guards(ctx context.Context, candidates []pruner.Candidate, last judgement, recheck bool) judgement {
	if len(candidates) == 0 {
		return judgement{fresh: true}
	}
	if last.key == j.keyOf(candidates, last.verdicts) {
		if !recheck || pruner.StillHeld(ctx, j.env.Connection.Client, slices.Concat(last.verdicts, last.reviewed)) {
			last.fresh = false
			return last
		}
	}
	p := j.guardsPruner()
	p.Causes = map[types.UID]manifest.ID{}
	for _, c := range candidates {
		if cause, wasHeld := j.in.causes[c.ID]; wasHeld {
			p.Causes[c.UID] = cause
		}
	}
	verdicts := p.Judge(ctx, candidates)
	return judgement{key: j.keyOf(candidates, verdicts), verdicts: verdicts, fresh: true}
}

func (j *judge) keyOf(candidates []pruner.Candidate, verdicts []pruner.Verdict) string {
	var parts []string
	for _, c := range candidates {
		parts = append(parts, string(c.UID), c.ResourceVersion, strconv.FormatBool(c.Terminating), c.Addon())
	}
	for _, v := range verdicts {
		if cause := j.in.facts.Desired.Manifests[v.Cause]; cause != nil {
			parts = append(parts, cause.Key(), cause.Digest)
		}
	}
	return manifest.Hash(parts...)
}

// review asks the guards again, in place, about the deletes that are still due, because an object that is spared may
// hold or need one of them.
func (j *judge) review(ctx context.Context, judged *judgement, decision brakes.Decision) {
	spared := brakes.Approvals{Brakes: sets.KeySet(decision.Braked).Union(decision.Stopped)}
	if spared.Empty() || !decision.Has(pruner.Decision.Due) {
		return
	}
	if judged.reviewedFor != spared.ID() {
		judged.reviewedFor, judged.reviewed = spared.ID(), slices.Clone(decision.Verdicts)
		j.guardsPruner().Review(ctx, judged.reviewed)
	}
	for i, v := range decision.Verdicts {
		if v.Decision == pruner.Deletable {
			decision.Verdicts[i] = judged.reviewed[i]
		}
	}
}
