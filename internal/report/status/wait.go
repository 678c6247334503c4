package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"channeld.io/channeld/internal/health"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

const pollEvery = 250 * time.Millisecond

var (
	errDegraded   = errors.New("is Degraded")
	errRolledBack = errors.New("is RolledBack")
)

// IsFinal reports whether an error from Wait is a failure that more waiting would not have fixed.
func IsFinal(err error) bool { return errors.Is(err, errDegraded) || errors.Is(err, errRolledBack) }

// Goal is what a wait is for, besides health. Each field is optional.
type Goal struct {
	Addon, Revision string
	// Good also waits until no content is on trial.
	Good bool
}

// Wait returns the status once everything is applied and healthy. After the timeout, it returns the last status and an
// error that says what was still missing. It calls waiting with each status that it reads.
func Wait(
	ctx context.Context, store *record.Store, goal Goal, timeout time.Duration, waiting func(*Status),
) (*Status, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	cache := live.NewCache(store.Channel, store.Namespace)
	tracker := live.NewTracker(store.Connection, cache, func(live.Change) {})
	var last *Status
	var lacking error
	err := wait.PollUntilContextTimeout(ctx, pollEvery, timeout, true, func(poll context.Context) (bool, error) {
		current, err := Read(poll, store, goal.Addon)
		if err == nil {
			last = current
			var unread error
			if last.Daemon == "" {
				unread = last.checkHealth(ctx, store.Connection, tracker, cache)
			}
			if err = last.lacks(goal); err != nil && unread != nil {
				err = fmt.Errorf("%w, and with no daemon its health must be read from its objects: %w", err, unread)
			}
			waiting(last)
		}
		if poll.Err() == nil || lacking == nil {
			lacking = err
		}
		if IsFinal(err) {
			return false, err
		}
		return err == nil, nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		err = fmt.Errorf("timed out: %w", cmp.Or(lacking, err))
	}
	return last, err
}

func (s *Status) lacks(goal Goal) error {
	if !s.state.Contains(goal.Revision) {
		return fmt.Errorf("the channel is at revision %s", cmp.Or(s.Revision, "none"))
	}
	for _, problem := range s.Problems {
		if problem.Type == result.Failed && problem.Addon == "" {
			return errors.New(problem.Message)
		}
	}
	// A final failure of any addon is reported before an addon that only needs more time.
	for _, check := range []func(Addon, Goal) error{s.hasFailed, s.isUnfinished} {
		for _, addon := range s.Addons {
			if err := check(addon, goal); err != nil {
				return err
			}
		}
	}
	return nil
}

// isStale reports whether an addon's phase may be older than the channel's revision or the addon's last retry.
func (s *Status) isStale(addon Addon) bool {
	label := manifest.LabelValue(addon.Name)
	return s.state.Addons[label].Stale || s.retrying.Has(label)
}

func (s *Status) hasFailed(addon Addon, _ Goal) error {
	// After a failed hook, the addon stays at an earlier revision.
	_, hookFailed := s.hooksOf(addon)
	switch {
	case s.isStale(addon):
	case addon.RolledBackFrom != "":
		return fmt.Errorf("addon %s %w", addon.Name, errRolledBack)
	case addon.State == record.Degraded && (addon.Revision == s.Revision || hookFailed):
		return fmt.Errorf("addon %s %w", addon.Name, errDegraded)
	}
	return nil
}

func (s *Status) isUnfinished(addon Addon, goal Goal) error {
	recorded := s.state.Addons[manifest.LabelValue(addon.Name)]
	isDone := addon.State == record.Ready && addon.Revision == s.Revision
	switch {
	case !isDone && addon.State != record.Skipped && addon.State != record.Leaving:
		return fmt.Errorf("addon %s is %s", addon.Name, addon.State)
	case recorded.Stale:
		return fmt.Errorf("addon %s is still being worked on", addon.Name)
	case goal.Good && recorded.Rollback.OnTrial():
		return fmt.Errorf("addon %s is still on trial, which only a daemon or a sync ends", addon.Name)
	}
	return nil
}

// checkHealth checks the health of the applied addons. It is needed when no daemon is alive to do that.
func (s *Status) checkHealth(
	ctx context.Context, connection *live.Connection, tracker *live.Tracker, cache *live.Cache,
) error {
	tracker.Track(ctx, live.Tracking{Scope: s.state.Scope(), Retry: true})
	for kind, err := range cache.Unlisted() {
		return fmt.Errorf("listing %s: %w", kind, err)
	}
	for i, addon := range s.Addons {
		if addon.State.IsApplied() {
			s.Addons[i].State = s.conditionsOf(ctx, connection, addon, cache.OfAddon(manifest.LabelValue(addon.Name))).Phase()
		}
	}
	return nil
}

// conditionsOf reads the health of an applied addon from its objects. It adds a problem for an object that has failed.
func (s *Status) conditionsOf(
	ctx context.Context, connection *live.Connection, addon Addon, objects []*live.Object,
) record.Conditions {
	objects = slices.DeleteFunc(objects, func(object *live.Object) bool { return object.Marks().IsHook() })
	hooks, hookFailed := s.hooksOf(addon)
	conditions := record.Conditions{HealthKnown: true, HookFailed: hookFailed}
	present := len(objects) + hooks
	for _, job := range s.state.Jobs {
		if job.Addon == manifest.LabelValue(addon.Name) {
			present++ // A self-removing Job may be gone.
			conditions.Degraded = conditions.Degraded || job.Failure != ""
		}
	}
	conditions.Unready = present < addon.Objects
	for _, object := range objects {
		var finding health.Finding
		isClaim := object.GroupKind() == manifest.PersistentVolumeClaim
		if health.CanDiagnose(object.GroupKind()) && (object.Failed || isClaim && object.Unready != "") {
			finding, _ = health.Diagnose(ctx, connection.Client, object.ID) // If this fails, the object's own status will do.
		}
		if object.Failed {
			s.Problems = slices.DeleteFunc(s.Problems, func(p Problem) bool { return p.Object == object.ID })
			message := strings.TrimSuffix(object.String()+" has failed: "+object.Unready+": "+finding.Cause, ": ")
			problem := Problem{Type: result.Degraded, Addon: addon.Name, Object: object.ID, Message: message}
			s.Problems, conditions.Degraded = append(s.Problems, problem), true
		}
		conditions.Unready = conditions.Unready || object.Unready != "" && !finding.Healthy
	}
	return conditions
}

// hooksOf counts an addon's hooks, and reports whether a hook has failed. The objects of hooks need not exist.
func (s *Status) hooksOf(addon Addon) (count int, failed bool) {
	for _, release := range s.state.Releases {
		if release.Addon == manifest.LabelValue(addon.Name) {
			count, failed = count+release.Hooks, failed || release.Run.Failure != ""
		}
	}
	return count, failed
}
