package reconcile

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
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// checkStep comes before the applies of an addon that asks for rollback. It dry-runs a new
// content's changes, keeps its objects, and puts it on trial.
type checkStep struct {
	connection *live.Connection
	actor      actor
	memory     *memory
	contents   *contents
	// background lets a pass go on without an addon whose webhook hangs.
	background parallel.Background[string, struct{}]
	// turns bounds the requests of all checks together.
	turns chan struct{}
}

// dueCheck is a new content, and the addon's state before it.
type dueCheck struct {
	plan      plan.Plan
	before    *record.Rollback
	revision  string
	migration string
}

func (c *checkStep) run(ctx context.Context, seen observation) {
	due := c.memory.dueChecks(seen)
	parallel.Each(due, len(due), func(check dueCheck) {
		c.background.Discard(check.plan.Label)
		c.background.Do(ctx, check.plan.Label, func() struct{} {
			c.check(ctx, check)
			return struct{}{}
		})
	})
}

func (m *memory) dueChecks(seen observation) (due []dueCheck) {
	m.inTurns(seen.labels, seen.catalog, func(in *plan.Input, labels []string) {
		in.Retry = seen.retry
		labels = slices.DeleteFunc(slices.Clone(labels), func(label string) bool { return !in.Unchecked(label) })
		for _, p := range plan.Make(in, labels) {
			if !p.CheckDue || m.trials[p.Label].Checking || len(p.Trial.Invalid) > 0 && !seen.retry {
				continue
			}
			m.trials[p.Label] = plan.TrialNote{Content: p.Addon.Content, Checking: true, Invalid: p.Trial.Invalid}
			m.promoteUnseen(in, p.Label)
			due = append(due, dueCheck{p, in.RollbackOf(p.Label), m.now.revision.ID, rollback.Migration(p.Addon, p.Unchecked, in.State.Releases)})
		}
	})
	return due
}

// promoteUnseen is for a content that has become good between two syncs, with no daemon to see it.
func (m *memory) promoteUnseen(in *plan.Input, label string) {
	r := in.RollbackOf(label)
	if !r.OnTrial() || r.Trial.HealthySince.IsZero() || r.Trial.HealthySince.Add(r.After).After(in.Now) {
		return
	}
	if !slices.ContainsFunc(m.cache.OfAddon(label), func(o *live.Object) bool {
		return o.Unready != "" && !o.Marks().IsHook() && manifest.IsWorkload(o.GroupKind())
	}) {
		promoted := *r
		promoted.Unasked = false // it is the next content that ends it
		m.setRollback(label, rollback.Promoted(promoted, r.Trial.Kept))
	}
}

func (c *checkStep) check(ctx context.Context, due dueCheck) {
	addon := due.plan.Addon
	changes, added, invalid := c.lookUp(ctx, due.plan.Unchecked)
	maps.Copy(invalid, c.dryRun(ctx, rollback.Testable(changes)))
	if len(invalid) > 0 || ctx.Err() != nil {
		c.memory.endCheck(addon, invalid, nil)
		return
	}
	if due.before != nil && due.before.Trial != nil {
		if earlier, err := c.contents.get(ctx, due.before.Trial.Kept); err == nil {
			added = append(added, earlier.Added...)
		}
	}

	// The changes go ahead though these fail, since they may be the fix for what refuses them.
	log := klog.FromContext(ctx)
	err := c.contents.put(ctx, rollback.ContentOf(addon, added), addon.Content, due.revision, func(name record.Kept) {
		c.memory.endCheck(addon, nil, &record.Trial{Kept: name, Migration: due.migration})
	})
	if err := errors.Join(err, c.actor.SaveRecord(ctx, c.memory.record)); err != nil {
		log.Error(err, "Cannot keep an addon's new content yet", "addon", addon.Name)
	}
}

// lookUp returns the changes with the objects that exist without the channel's label, and those that are new.
func (c *checkStep) lookUp(ctx context.Context, unchecked []plan.Step) (changes []plan.Step, added []manifest.ID, unknown map[manifest.ID]plan.Failure) {
	unknown = map[manifest.ID]plan.Failure{}
	var absent []manifest.ID
	for _, step := range unchecked {
		if step.Live == nil {
			absent = append(absent, step.Object.ID)
		}
	}
	looked := c.connection.Look(ctx, absent)
	for _, step := range unchecked {
		found, asked := looked[step.Object.ID]
		switch {
		case found.Object != nil:
			step.Live, step.Intent = found.Object, plan.Adopt
		case live.Transient(found.Err):
			unknown[step.Object.ID] = failureOf(found.Err)
		case asked && found.Err == nil:
			added = append(added, step.Object.ID)
		}
		changes = append(changes, step)
	}
	return changes, added, unknown
}

// dryRun returns what the server calls invalid. Any other refusal may pass, and is left to the apply.
func (c *checkStep) dryRun(ctx context.Context, changes []plan.Step) map[manifest.ID]plan.Failure {
	errs := parallel.Map(changes, requestsPerAddon, func(step plan.Step) (err error) {
		c.turns <- struct{}{}
		defer func() { <-c.turns }()
		request := applyRequest(c.connection, c.memory, step, func() error { return nil })
		request.Resource, err = resourceOf(ctx, c.connection, request.Object)
		if err == nil {
			_, err = applier.Preview(ctx, c.connection.Client, request, true)
		}
		return err
	})
	invalid := map[manifest.ID]plan.Failure{}
	for i, err := range errs {
		if cluster.IsInvalid(err) && !applier.AddressTaken(err) {
			invalid[changes[i].Object.ID] = plan.Failure{Reason: err.Error(), Blocker: plan.NeedsPerson}
		}
	}
	return invalid
}

// endCheck begins a trial, if there is one and no revision has changed the addon meanwhile.
func (m *memory) endCheck(addon *plan.Addon, invalid map[manifest.ID]plan.Failure, trial *record.Trial) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trials[addon.Label] = plan.TrialNote{Content: addon.Content, Invalid: invalid}
	now, recorded := m.now.desired.Addons[addon.Label], m.now.state.Addons[addon.Label]
	if trial == nil || now == nil || now.Content != addon.Content || recorded == nil || recorded.Rollback.IsBack() {
		return
	}
	m.setRollback(addon.Label, rollback.Begun(recorded.Rollback, addon, m.options.RollbackAfter, *trial))
	// The history has it before the first apply, which a crash may follow.
	m.noteHappened(time.Now(), result.Happened{Name: addon.Name, Content: addon.Content, News: true, Certain: true, State: record.Progressing})
	m.addon(addon.Label).inHistory = addon.Content
}

// setRollback needs the lock.
func (m *memory) setRollback(label string, r *record.Rollback) {
	recorded := m.now.state.Addons[label]
	if recorded == nil || recorded.Rollback == r {
		return
	}
	if r.Latest() != recorded.Rollback.Latest() || r.IsBack() != recorded.Rollback.IsBack() {
		m.addon(label).watch = trialWatch{}
	}
	for _, content := range recorded.Rollback.Contents() {
		m.keptUnused = m.keptUnused || !slices.Contains(r.Contents(), content)
	}
	entry := *recorded
	entry.Rollback = r
	m.setAddons(map[string]*record.Addon{label: &entry})
}
