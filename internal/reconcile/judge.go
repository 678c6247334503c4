package reconcile

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// judge asks the pruner and the brakes on behalf of one prune, unless the last
// prune's answers still hold.
type judge struct {
	connection *live.Connection
	cache      *live.Cache
	in         *pruneInput
	made       *pruner.Pruner
}

// pruner is made only when it is needed, since that takes a look at every object.
func (j *judge) pruner() *pruner.Pruner {
	if j.made != nil {
		return j.made
	}
	j.made = newPruner(j.connection, j.cache, j.in.facts.Desired)
	for _, step := range j.in.facts.Outstanding {
		if step.Live != nil && j.cache.OwnObject(step.Object.ID) == nil {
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
	unwatched := last.err != nil || slices.ContainsFunc(last.candidates, func(c pruner.Candidate) bool { return c.Marks().Channel == "" })
	if next.key == last.key && (!recheck || !unwatched) {
		return last
	}
	if last.err != nil {
		_, _ = j.connection.Refresh(ctx) // if it fails, so does what follows
	}
	next.candidates, next.err = j.pruner().Find(ctx, j.in.rules)
	return next
}

func (f found) stillUndeclared(in *pruneInput) []pruner.Candidate {
	facts := in.facts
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
		if !recheck || pruner.StillHeld(ctx, j.connection.Client, slices.Concat(last.verdicts, last.reviewed)) {
			last.fresh = false
			return last
		}
	}
	p := j.pruner()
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

// decide puts the guards' verdicts before the controls and the brakes. If a person
// has approved exactly what those hold, it remembers that and decides again.
func (j *judge) decide(ctx context.Context, memory *pruneMemory) (decision brakes.Decision, approvedNow bool) {
	decision = j.brake(ctx, &memory.judgement, memory.approved)
	held := decision.Held()
	if asked := j.in.facts.Controls.Approved; asked == "" || asked != held.ID() {
		return decision, false
	}
	memory.approved = memory.approved.With(held)
	return j.brake(ctx, &memory.judgement, memory.approved), true
}

func (j *judge) brake(ctx context.Context, judged *judgement, approved brakes.Approvals) brakes.Decision {
	decision := brakes.Decide(j.in.facts, judged.verdicts, approved)
	// What is spared may hold or need some of what is not.
	if spared := (brakes.Approvals{Brakes: decision.Held().Brakes.Union(decision.Stopped)}).ID(); spared != "" && decision.Has(pruner.Decision.Due) {
		if judged.reviewedFor != spared {
			judged.reviewedFor, judged.reviewed = spared, slices.Clone(decision.Verdicts)
			j.pruner().Review(ctx, judged.reviewed)
		}
		for i, v := range decision.Verdicts {
			if v.Decision == pruner.Deletable {
				decision.Verdicts[i] = judged.reviewed[i]
			}
		}
	}
	// What waits for a resource that is already terminating is held, not pending.
	decision.Verdicts = pruner.DeferForOperators(decision.Verdicts, approved.Operators)
	return decision
}
