package rollback

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/base/backoff"
	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/health"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// watch is what has been seen of an addon since its content was applied.
type watch struct {
	stopwatch stopwatch
	examined  map[manifest.ID]examination
	// examinedAt spares the server a list of the Pods for each change of their workload.
	examinedAt time.Time
}

// Judge checks the health of a content on trial, and finds it good or bad when the time has come. For an addon that
// is rolled back, it helps the StatefulSets past their broken Pods.
func (s *Supervisor) Judge(ctx context.Context, t *env.Turn, p plan.Plan) {
	r := t.Record.State().RollbackOf(t.Label)
	s.note = note{content: s.note.content, invalid: s.note.invalid, stuck: s.note.stuck}
	switch {
	case !t.Writes() || !t.Watch || p.Addon == nil || r == nil || t.Frozen():
	case r.IsBack():
		s.note.stuck = ""
		s.replaceBrokenPods(ctx, t, p.Steps, r)
	case r.OnTrial() && r.Trial.Content == p.Addon.Content:
		s.judgeTrial(ctx, t, p.Steps, r)
	// The next content is invalid and will not come, so the content on trial is judged by the live objects.
	case r.OnTrial() && len(s.note.invalid) > 0:
		s.judgeTrial(ctx, t, asLive(p.Steps), r)
	}
}

func (s *Supervisor) judgeTrial(ctx context.Context, t *env.Turn, steps []plan.Step, r *record.Rollback) {
	s.examine(ctx, t, s.watch.dueWorkloads(steps, r, time.Now()))
	check := checkHealth(steps, s.watch.examined)
	verdict := judge(r, s.watch.stopwatch, check, time.Now())
	s.watch.stopwatch = verdict.stopwatch
	s.fire(t, HealthSeen{verdict.healthySince})

	s.note.stuck, s.note.next = "", verdict.next
	s.note.undecided = (check.condition == unhealthy || check.unready) && verdict.bad == ""
	switch {
	case verdict.good:
		s.pass(ctx, t, r.Trial.Kept)
	case verdict.bad == "":
	case len(r.Good) == 0: // A first install is never undone.
		s.note.next, s.note.alone = time.Time{}, true
	case objection(r) != "":
		s.note.next = time.Time{}
		s.note.stuck = objection(r) + ": to go back all the same, run channeld rollback " + t.Label
	default:
		s.fail(ctx, t, r, verdict.bad)
	}
}

// dueWorkloads returns the unready workloads whose Pods are to be read now.
func (w *watch) dueWorkloads(steps []plan.Step, r *record.Rollback, now time.Time) (due []plan.Step) {
	isTime := now.Sub(w.examinedAt) >= tickOf(r.After)/2
	for _, step := range steps {
		if step.Unready == "" || step.Live == nil || !manifest.IsWorkload(step.Object.GroupKind()) {
			continue
		}
		if isNews := step.Degraded && w.examined[step.Object.ID].unready != step.Live.Unready; isTime || isNews {
			due, w.examinedAt = append(due, step), now
		}
	}
	return due
}

func (s *Supervisor) examine(ctx context.Context, t *env.Turn, workloads []plan.Step) {
	examinations := parallel.Map(workloads, parallel.Requests, func(step plan.Step) examination {
		trouble, err := health.Examine(ctx, t.Connection.Client, step.Object.ID)
		// What cannot be seen must not count against the content.
		trouble.OnlyOnLostNodes = trouble.OnlyOnLostNodes || live.Transient(err)
		return examination{Trouble: trouble, unready: step.Live.Unready}
	})
	if s.watch.examined == nil {
		s.watch.examined = map[manifest.ID]examination{}
	}
	for i, step := range workloads {
		s.watch.examined[step.Object.ID] = examinations[i]
	}
}

// pass makes the content on trial the latest good content, once it is sure that the content can be read again.
func (s *Supervisor) pass(ctx context.Context, t *env.Turn, name record.Kept) {
	s.note.next = time.Now().Add(backoff.Longest)
	_, err := s.library.read(ctx, name)
	if errors.Is(err, kept.ErrLost) {
		content, lost := s.library.get(ctx, name)
		if lost != nil && t.Addon().Content != name.Content {
			return
		} else if lost != nil {
			content = kept.ContentOf(t.Addon(), nil)
		}
		err = s.library.put(ctx, content, name.Content, name.Revision, func(stored record.Kept) {
			name = stored
			s.fire(t, KeptAnew{stored})
		})
	}
	if err != nil {
		s.note.stuck = "its objects cannot be kept for a later rollback: " + err.Error()
		return
	}
	s.fire(t, TrialPassed{Content: name})
	s.note.next = time.Time{}
	klog.FromContext(ctx).Info("An addon's content has become good", "addon", t.Addon().Name, "revision", name.Revision)
}

// fail rolls the addon back, if the good content can be read.
func (s *Supervisor) fail(ctx context.Context, t *env.Turn, r *record.Rollback, cause string) {
	good := r.Good[0]
	if _, err := s.library.get(ctx, good); errors.Is(err, kept.ErrLost) {
		s.note.stuck, s.note.next = describeLost(good), time.Now().Add(backoff.Longest)
		return
	} else if err != nil {
		return // The next health check tries again.
	}
	s.fire(t, RolledBack{record.Back{To: good, From: t.Addon().Content, FromRevision: r.Trial.Revision, Cause: cause}})
	// If the record lacked the rollback, a crash would have the bad content applied once more.
	_ = t.SaveRecord(ctx) // The pass saves the record again, and reports a failure.
}

// replaceBrokenPods deletes the Pods of the bad content that a StatefulSet would wait for in vain.
func (s *Supervisor) replaceBrokenPods(ctx context.Context, t *env.Turn, steps []plan.Step, r *record.Rollback) {
	unready := slices.DeleteFunc(slices.Clone(steps), func(step plan.Step) bool {
		return step.Unready == "" || step.Object.GroupKind() != manifest.StatefulSet
	})
	if len(unready) > 0 {
		s.note.next = time.Now().Add(max(tickOf(r.After), time.Second))
	}
	log := klog.FromContext(ctx)
	parallel.Each(s.watch.dueWorkloads(unready, r, time.Now()), parallel.Requests, func(step plan.Step) {
		pods, err := health.StuckPods(ctx, t.Connection.Client, step.Object.ID)
		for _, pod := range pods {
			id := manifest.NewID(manifest.Pod, pod.Namespace, pod.Name)
			log.Info("Deleting a Pod of the content that is rolled back", "object", id.String())
			err = errors.Join(err, t.Writer.DeletePod(ctx, &pod))
		}
		if err != nil && !apierrors.IsNotFound(err) {
			log.Error(err, "Cannot help a StatefulSet past its broken Pods", "object", step.Object.String())
		}
	})
}
