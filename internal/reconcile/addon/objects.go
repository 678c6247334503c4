package addon

import (
	"maps"
	"time"

	"channeld.io/channeld/internal/base/mailbox"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// objects is what a worker remembers of its addon's objects, and the news about them that it has yet to take in.
type objects struct {
	memory plan.Memory
	// seeded is set once the record's digest has been turned into fingerprints.
	seeded bool
	// unanswered counts the applies that have been handed to a batch, and whose answers have not been taken.
	unanswered int

	answers    mailbox.Box[answer]
	failedJobs mailbox.Box[*live.Object]
}

// answer is what has come of one apply.
type answer struct {
	apply
	// skipped is set if the apply was no longer wanted, and has not been sent.
	skipped bool
	reply   result.Write
	err     error
	// cached is the object as the cache had it when the answer came.
	cached *live.Object
	// namespace is the outcome of making sure of a release's Namespace first.
	namespace result.Outcome
	// sourceChanged is set if the second read of the source, before a recreate, has found another source.
	sourceChanged bool
}

// seed learns the fingerprints of the addon's objects from the record, once all their kinds have been listed.
func (o *objects) seed(cache *live.Cache, state *record.State, label string) {
	recorded := state.Addons[label]
	if o.seeded || recorded == nil {
		return
	}
	o.seeded = true
	for kind := range cache.Unlisted() {
		o.seeded = o.seeded && recorded.Kinds[kind.String()] == nil
	}
	for _, object := range plan.Undrifted(recorded, cache.OfAddon(label), state.Jobs) {
		o.edit(object.ID, func(history *plan.History) { history.Applied = plan.FingerprintOf(object) })
	}
}

func (o *objects) edit(id manifest.ID, change func(*plan.History)) {
	history := o.memory[id]
	change(&history)
	o.memory[id] = history
}

// claim notes that a step is about to be applied. It returns false if an earlier apply of the object has just started.
func (o *objects) claim(step plan.Step) (apply, bool) {
	history := o.memory[step.Object.ID]
	if earlier := history.Write; earlier != nil && !earlier.Cancel() && !earlier.Reapply {
		return apply{}, false
	}
	history.Write = &plan.Write{Marks: step.Object.Marks, Reapply: step.Intent == plan.Reapply}
	o.memory[step.Object.ID] = history
	o.unanswered++
	return apply{step, history.Write}, true
}

// cancelWrites keeps all applies that have not started from being sent.
func (o *objects) cancelWrites() {
	for id, history := range o.memory {
		if history.Write != nil && history.Write.Cancel() {
			history.Write = nil
			o.memory[id] = history
		}
	}
}

// takeNews takes in the answers to applies, and the failures of self-removing Jobs. It returns what has changed.
func (o *objects) takeNews() (changes []result.Outcome, sourceChanged bool) {
	for _, a := range o.answers.Take() {
		o.unanswered--
		for _, change := range []result.Outcome{a.namespace, o.takeAnswer(a)} {
			if change.Action != "" && change.Action != result.Unchanged {
				changes = append(changes, change)
			}
		}
		sourceChanged = sourceChanged || a.sourceChanged
	}
	for _, job := range o.failedJobs.Take() {
		o.edit(job.ID, func(history *plan.History) { history.JobFailure = job.Unready })
	}
	return changes, sourceChanged
}

func (o *objects) takeAnswer(a answer) result.Outcome {
	if a.err != nil {
		a.reply.Object = nil
	}
	id, change := a.step.Object.ID, result.ChangeOf(a.step, a.reply)
	history := o.memory[id]
	switch {
	case history.Write != a.write: // A later apply has taken this one's place.
		return change
	case a.skipped:
		history.Write = nil
	case a.err != nil:
		history = history.AfterFailure(a.step, env.FailureOf(a.err), a.cached)
	default:
		history = history.AfterApply(a.step, a.reply.Object, change.Action == result.Repaired, time.Now())
	}
	o.memory[id] = history
	return change
}

// recordJobs enters the self-removing Jobs that have been started in the draft of the record.
func (o *objects) recordJobs(t *env.Turn, in *plan.Input, p plan.Plan) {
	jobs := result.StartedJobs(in, p)
	if len(jobs) == 0 {
		return
	}
	t.Record.Edit(func(state *record.State) { state.SetJobs(jobs) })
	for _, step := range p.Steps {
		if step.Object.SelfRemoving && step.AsDeclared() {
			o.edit(step.Object.ID, func(history *plan.History) { history.JobStarted = false })
		}
	}
}

// forgetRemoved drops the history of the objects that have left the addon, unless they are its leftovers. If such an
// object comes back, it is new, and has not drifted.
func (o *objects) forgetRemoved(t *env.Turn) {
	// An addon that does not load has no objects for now, and will have them again.
	if addon := t.Addon(); addon != nil && !addon.Usable() {
		return
	}
	maps.DeleteFunc(o.memory, func(id manifest.ID, history plan.History) bool {
		if declared := t.Desired.Objects[id]; history.Write != nil || declared != nil && declared.Marks.Addon == t.Label {
			return false
		}
		cached := t.Cache.Object(id)
		return cached == nil || cached.Marks().Addon != t.Label
	})
}
