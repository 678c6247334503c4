package rollback

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/internal/reconcile/stages"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Admission is the changes of a new content, which wait for their dry run.
type Admission struct {
	changes []plan.Step
	// Due is set if it is time for the dry run.
	Due bool
}

// IsUnchecked reports whether the addon has a new content that must be dry-run, and kept, before any of it is applied.
func IsUnchecked(t *env.Turn) bool {
	addon, r := t.Addon(), t.Record.State().RollbackOf(t.Label)
	if !t.Writes() || addon == nil {
		return false
	}
	length, _ := TrialLength(addon.Addon, t.RollbackAfter, r)
	_, overridden := t.Desired.Overrides[t.Label]
	return length > 0 && !overridden && r.Latest().Content != addon.Content && !t.Frozen()
}

// Withhold makes all changes of an unchecked content wait, in place.
func (s *Supervisor) Withhold(in *plan.Input, made plan.Plan) (admission Admission) {
	// The dry run may need what the addon's dependencies bring. The changes wait for those addons anyway.
	if _, blocked := in.Blocker(); blocked {
		return admission
	}
	isUnknown := func(step plan.Step) bool {
		return step.Blocker == plan.NeedsAnswer || step.Blocker == plan.NeedsRetry && step.Failure == nil
	}
	admission.Due = !slices.ContainsFunc(made.Steps, isUnknown) && (len(s.note.invalid) == 0 || in.Retry)
	waiting := plan.Step{Reason: "waits for a dry run of its addon's changes", Blocker: plan.NeedsAnswer}
	if len(s.note.invalid) > 0 {
		const reason = "is not applied while another change of its addon fails its dry run"
		waiting = plan.Step{Reason: reason, Blocker: plan.NeedsPerson}
	}
	for i, step := range made.Steps {
		if !step.IsChange() {
			continue
		}
		admission.changes = append(admission.changes, step)
		made.Steps[i] = step.WaitingLike(waiting)
		if failure, invalid := s.note.invalid[step.Object.ID]; invalid {
			made.Steps[i] = step.Blocked(failure.Blocker, failure.Reason)
		}
	}
	return admission
}

// Admit dry-runs a new content's changes. If none is invalid, it keeps the content and puts it on trial.
func (s *Supervisor) Admit(ctx context.Context, t *env.Turn, admission Admission) {
	addon := t.Addon()
	s.passUnseenTrial(t)
	changes, added, invalid := lookUp(ctx, t, admission.changes)
	maps.Copy(invalid, dryRun(ctx, t, testable(changes)))
	s.note = note{content: addon.Content, invalid: invalid}
	// A content that a later commit has replaced meanwhile is never applied, so it gets no trial.
	if len(invalid) > 0 || ctx.Err() != nil || t.Latest().ChangedAt[t.Label] > t.Serial {
		return
	}
	state := t.Record.State()
	if r := state.RollbackOf(t.Label); r != nil && r.Trial != nil {
		if earlier, err := s.library.get(ctx, r.Trial.Kept); err == nil {
			added = append(added, earlier.Added...)
		}
	}
	begun := TrialBegun{
		SourceRead: SourceRead{addon.Addon, t.RollbackAfter},
		Migration:  migration(addon, admission.changes, state.Releases),
	}
	err := s.library.put(ctx, kept.ContentOf(addon, added), addon.Content, t.Revision.ID, func(name record.Kept) {
		begun.Content = name
		s.fire(t, begun)
	})
	// The history must have the content before its first apply, which a crash may follow.
	t.Record.Edit(func(state *record.State) {
		happened := result.Happened{Name: addon.Name, Content: addon.Content, State: record.Progressing}
		happened.News, happened.Certain = true, true
		state.History = result.NextHistory(state.History, t.Revision.ID, []result.Happened{happened}, time.Now())
	})
	// The changes go ahead even if these writes fail, because the changes may be the fix for whatever refuses them.
	if err := errors.Join(err, t.SaveRecord(ctx)); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot keep an addon's new content yet", "addon", addon.Name)
	}
}

// passUnseenTrial is for a content that has become good between two syncs, with no daemon to see that.
func (s *Supervisor) passUnseenTrial(t *env.Turn) {
	r := t.Record.State().RollbackOf(t.Label)
	if !r.OnTrial() || r.Trial.HealthySince.IsZero() || time.Since(r.Trial.HealthySince) < r.After {
		return
	}
	isUnready := func(object *live.Object) bool {
		return object.Unready != "" && !object.Marks().IsHook() && manifest.IsWorkload(object.GroupKind())
	}
	if !slices.ContainsFunc(t.Cache.OfAddon(t.Label), isUnready) {
		s.fire(t, TrialPassed{Content: r.Trial.Kept, Superseded: true})
	}
}

// lookUp asks the server about the objects that the cache lacks, because they may exist without the channel's label.
// It returns the changes with those objects filled in, the objects that are new, and the lookups that have failed.
func lookUp(
	ctx context.Context, t *env.Turn, unchecked []plan.Step,
) (changes []plan.Step, added []manifest.ID, unknown map[manifest.ID]plan.Failure) {
	unknown = map[manifest.ID]plan.Failure{}
	var absent []manifest.ID
	for _, step := range unchecked {
		if step.Live == nil {
			absent = append(absent, step.Object.ID)
		}
	}
	lookups := t.Connection.LookUp(ctx, absent)
	for _, step := range unchecked {
		found, asked := lookups[step.Object.ID]
		switch {
		case found.Object != nil:
			step.Live, step.Intent = found.Object, plan.Adopt
		case live.Transient(found.Err):
			unknown[step.Object.ID] = env.FailureOf(found.Err)
		case asked && found.Err == nil:
			added = append(added, step.Object.ID)
		}
		changes = append(changes, step)
	}
	return changes, added, unknown
}

// dryRuns bounds the dry runs of all addons together. A request that hangs soon stops counting.
var dryRuns = parallel.NewTurns(parallel.Requests, 4*parallel.Requests, time.Second)

// dryRun returns the changes that the server calls invalid. Any other refusal may pass, and is left to the apply.
func dryRun(ctx context.Context, t *env.Turn, changes []plan.Step) map[manifest.ID]plan.Failure {
	errs := parallel.Map(changes, stages.RequestsPerAddon, func(step plan.Step) error {
		giveBack := dryRuns.Take()
		defer giveBack()
		return t.Writer.Try(ctx, t.ApplyRequest(step, func(context.Context) error { return nil }))
	})
	invalid := map[manifest.ID]plan.Failure{}
	for i, err := range errs {
		if cluster.IsInvalid(err) && !applier.AddressTaken(err) {
			invalid[changes[i].Object.ID] = plan.Failure{Reason: err.Error(), Blocker: plan.NeedsPerson}
		}
	}
	return invalid
}
