package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/base/backoff"
	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/health"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/rollback"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// trialStep comes after the applies. It finds contents on trial good or bad, and sees a rollback through.
type trialStep struct {
	connection *live.Connection
	actor      actor
	memory     *memory
	contents   *contents
}

// trialWatch is what has been seen of an addon since its content was applied.
type trialWatch struct {
	stopwatch rollback.Stopwatch
	examined  map[manifest.ID]rollback.Examination
	// examinedAt spares the server a look at the Pods for each change of their workload.
	examinedAt time.Time
}

// judged is a verdict that takes requests to carry out.
type judged struct {
	addon *plan.Addon
	state *record.Rollback
	rollback.Verdict
}

// run reports whether it has rolled an addon back.
func (t *trialStep) run(ctx context.Context, seen observation) (rolledBack bool) {
	if t.memory.options.Mode != Write || !t.memory.options.Watch {
		return false
	}
	labels, unready := t.memory.underTrial(seen)
	parallel.Each(unready, parallel.Requests, func(step plan.Step) { t.examine(ctx, step) })
	for _, j := range t.memory.judgeTrials(labels, seen) {
		if j.Good {
			t.promote(ctx, j)
		} else {
			rolledBack = t.rollBack(ctx, j) || rolledBack
		}
	}
	return rolledBack
}

// underTrial returns the addons that are on trial or rolled back, and their workloads that are due for a look.
func (m *memory) underTrial(seen observation) (labels []string, unready []plan.Step) {
	m.inTurns(seen.labels, seen.catalog, func(in *plan.Input, some []string) {
		for _, label := range some {
			r, addon := in.RollbackOf(label), in.Desired.Addons[label]
			if !r.OnTrial() && !r.IsBack() || addon == nil || in.Desired.Frozen(label, in.Controls, in.Now) {
				continue
			}
			labels = append(labels, label)
			watch := &m.addon(label).watch
			due := in.Now.Sub(watch.examinedAt) >= rollback.Tick(r.After)/2
			for _, s := range plan.Make(in, []string{label})[0].OfTrial().Steps {
				isNews := s.Degraded && s.Live != nil && watch.examined[s.Object.ID].Unready != s.Live.Unready
				if s.Unready != "" && s.Live != nil && manifest.IsWorkload(s.Object.GroupKind()) && (due || isNews) {
					unready, watch.examinedAt = append(unready, s), in.Now
				}
			}
		}
	})
	return labels, unready
}

func (t *trialStep) examine(ctx context.Context, step plan.Step) {
	label := step.Object.Marks.Addon
	if t.memory.current().desired.StandIns[label].Back != nil {
		t.unstick(ctx, step.Object.ID)
		return
	}
	trouble, err := health.Examine(ctx, t.connection.Client, step.Object.ID)
	// What cannot be seen must not count against it.
	trouble.OnlyOnLostNodes = trouble.OnlyOnLostNodes || live.Transient(err)

	t.memory.mu.Lock()
	defer t.memory.mu.Unlock()
	watch := &t.memory.addon(label).watch
	if watch.examined == nil {
		watch.examined = map[manifest.ID]rollback.Examination{}
	}
	watch.examined[step.Object.ID] = rollback.Examination{Trouble: trouble, Unready: step.Live.Unready}
}

// unstick deletes the Pods of the bad content that a StatefulSet would wait for.
func (t *trialStep) unstick(ctx context.Context, id manifest.ID) {
	if id.GroupKind() != manifest.StatefulSet {
		return
	}
	pods, err := health.StuckPods(ctx, t.connection.Client, id)
	for _, pod := range pods {
		klog.FromContext(ctx).Info("Deleting a Pod of the content that is rolled back", "object", manifest.NewID(manifest.Pod, pod.Namespace, pod.Name).String())
		err = errors.Join(err, t.connection.Core.Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID))))
	}
	if err != nil && !apierrors.IsNotFound(err) {
		klog.FromContext(ctx).Error(err, "Cannot help a StatefulSet past its broken Pods", "object", id.String())
	}
}

func (m *memory) judgeTrials(labels []string, seen observation) (due []judged) {
	m.inTurns(labels, seen.catalog, func(in *plan.Input, labels []string) {
		for _, p := range plan.Make(in, labels) {
			r := in.RollbackOf(p.Label)
			switch {
			case p.Addon == nil || r == nil:
			case r.IsBack() && slices.ContainsFunc(p.Steps, isUnreadySet):
				m.trials[p.Label] = plan.TrialNote{Content: p.Addon.Content, Next: in.Now.Add(max(rollback.Tick(r.After), time.Second))}
			case r.IsBack():
				delete(m.trials, p.Label)
			case r.OnTrial() && (r.Trial.Content == p.Addon.Content || len(p.Trial.Invalid) > 0):
				due = append(due, m.judgeTrial(p.OfTrial(), r, in.Now)...)
			}
		}
	})
	return due
}

func isUnreadySet(s plan.Step) bool {
	return s.Unready != "" && s.Object.GroupKind() == manifest.StatefulSet
}

func (m *memory) judgeTrial(p plan.Plan, r *record.Rollback, now time.Time) (due []judged) {
	watch := &m.addon(p.Label).watch
	look := rollback.LookAt(p, watch.examined)
	verdict := rollback.Judge(r, watch.stopwatch, look, now)
	watch.stopwatch = verdict.Stopwatch
	if !verdict.HealthySince.Equal(r.Trial.HealthySince) {
		next, trial := *r, *r.Trial
		trial.HealthySince, next.Trial = verdict.HealthySince, &trial
		r = &next
		m.setRollback(p.Label, r)
	}

	note := p.Trial
	note.Content, note.Stuck, note.Alone, note.Next = p.Addon.Content, "", false, verdict.Next
	note.Undecided = (look.Condition == rollback.Unhealthy || look.Unready) && verdict.Bad == ""
	switch {
	case verdict.Good:
		note.Next, due = now.Add(backoff.Longest), []judged{{p.Addon, r, verdict}}
	case verdict.Bad == "":
	case len(r.Good) == 0: // a first install is never undone
		note.Next, note.Alone = time.Time{}, true
	case rollback.Objection(r) != "":
		note.Next, note.Stuck = time.Time{}, rollback.Objection(r)+": to go back all the same, run channeld rollback "+p.Label
	default:
		note.Stuck, due = p.Trial.Stuck, []judged{{p.Addon, r, verdict}}
	}
	m.trials[p.Label] = note
	return due
}

// promote first makes sure that the content can be had again.
func (t *trialStep) promote(ctx context.Context, j judged) {
	name := j.state.Trial.Kept
	_, err := t.contents.store.Get(ctx, name)
	if errors.Is(err, kept.ErrLost) {
		content, lost := t.contents.get(ctx, name)
		if lost != nil && j.addon.Content != name.Content {
			return
		} else if lost != nil {
			content = rollback.ContentOf(j.addon, nil)
		}
		err = t.contents.put(ctx, content, name.Content, name.Revision, func(stored record.Kept) {
			next, trial := *j.state, *j.state.Trial
			trial.Kept, next.Trial = stored, &trial
			t.memory.swapRollback(j.addon.Label, j.state, &next)
			j.state, name = &next, stored
		})
	}
	if err != nil {
		t.memory.noteStuck(j.addon, "its objects cannot be kept for a later rollback: "+err.Error())
		return
	}
	if t.memory.swapRollback(j.addon.Label, j.state, rollback.Promoted(*j.state, name)) {
		klog.FromContext(ctx).Info("An addon's content has become good", "addon", j.addon.Name, "revision", name.Revision)
	}
}

func (t *trialStep) rollBack(ctx context.Context, j judged) bool {
	good, trial := j.state.Good[0], j.state.Trial
	if _, err := t.contents.get(ctx, good); err != nil {
		if errors.Is(err, kept.ErrLost) {
			t.memory.noteStuck(j.addon, lostContent(good))
		}
		return false
	}
	back := record.Back{To: good, From: j.addon.Content, FromRevision: trial.Revision, Cause: j.Bad}
	if !t.memory.swapRollback(j.addon.Label, j.state, rollback.RolledBack(*j.state, back)) {
		return false
	}
	// Without this, a crash would have the bad content applied once more.
	_ = t.actor.SaveRecord(ctx, t.memory.record) // the pass saves it again, and tells of a failure
	return true
}

func lostContent(content record.Kept) string {
	return fmt.Sprintf("the Secrets that keep its objects of revision %.12s are %v", content.Revision, kept.ErrLost)
}

// swapRollback changes an addon's state, unless somebody else has.
func (m *memory) swapRollback(label string, before, after *record.Rollback) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if recorded := m.now.state.Addons[label]; recorded == nil || recorded.Rollback != before {
		return false
	}
	m.setRollback(label, after)
	delete(m.trials, label)
	m.standInsStale = m.standInsStale || after.IsBack()
	return true
}

func (m *memory) noteStuck(addon *plan.Addon, reason string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	note := m.trials[addon.Label]
	note.Stuck, note.Next = reason, time.Now().Add(backoff.Longest)
	m.trials[addon.Label] = note
}
