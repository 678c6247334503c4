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

// IsFinal reports whether more time would not have helped a wait that has ended with an error.
func IsFinal(err error) bool { return errors.Is(err, errDegraded) || errors.Is(err, errRolledBack) }

// Goal is what a wait is for, besides health. Each field is optional.
type Goal struct {
	Addon, Revision string
	// Good also waits until no content is on trial.
	Good bool
}

// Wait returns the status once all is applied and healthy. When the time is up it returns the last with what was lacking.
// waiting is shown each status that falls short.
func Wait(ctx context.Context, store *record.Store, goal Goal, timeout time.Duration, waiting func(*Status)) (*Status, error) {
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
				unread = last.lookAtHealth(ctx, store.Connection, tracker, cache)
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
	for _, addon := range s.Addons {
		if addon.RolledBackFrom != "" && !s.retrying.Has(manifest.LabelValue(addon.Name)) {
			return fmt.Errorf("addon %s %w", addon.Name, errRolledBack)
		}
		// After a failed hook the addon stays at an earlier revision.
		_, hookFailed := s.hooksOf(addon)
		if addon.State == record.Degraded && (addon.Revision == s.Revision || hookFailed) && !s.retrying.Has(manifest.LabelValue(addon.Name)) {
			return fmt.Errorf("addon %s %w", addon.Name, errDegraded)
		}
	}
	for _, addon := range s.Addons {
		if addon.State != record.Skipped && addon.State != record.Leaving && (addon.State != record.Ready || addon.Revision != s.Revision) {
			return fmt.Errorf("addon %s is %s", addon.Name, addon.State)
		}
		if goal.Good && s.state.Addons[manifest.LabelValue(addon.Name)].Rollback.OnTrial() {
			return fmt.Errorf("addon %s is still on trial, which only a daemon or a sync ends", addon.Name)
		}
	}
	return nil
}

// lookAtHealth does for applied addons what a daemon would, if one were alive.
func (s *Status) lookAtHealth(ctx context.Context, connection *live.Connection, tracker *live.Tracker, cache *live.Cache) error {
	tracker.Track(ctx, live.Tracking{Scope: s.state.Scope(), Retry: true})
	for kind, err := range cache.Unlisted() {
		return fmt.Errorf("listing %s: %w", kind, err)
	}
	for i := range s.Addons {
		addon := &s.Addons[i]
		if slices.Contains([]record.Phase{record.Applied, record.Progressing, record.Degraded, record.Ready}, addon.State) {
			addon.State = s.healthOf(ctx, connection, *addon, cache.OfAddon(manifest.LabelValue(addon.Name)))
		}
	}
	return nil
}

func (s *Status) healthOf(ctx context.Context, connection *live.Connection, addon Addon, objects []*live.Object) record.Phase {
	objects = slices.DeleteFunc(objects, func(object *live.Object) bool { return object.Marks().IsHook() })
	hooks, hookFailed := s.hooksOf(addon)
	if hookFailed {
		return record.Degraded
	}
	phase, present := record.Ready, len(objects)+hooks
	for _, job := range s.state.Jobs {
		if job.Addon != manifest.LabelValue(addon.Name) {
			continue
		}
		present++ // it may be gone
		if job.Failure != "" {
			return record.Degraded
		}
	}
	for _, object := range objects {
		var finding health.Finding
		isClaim := object.GroupKind() == manifest.PersistentVolumeClaim
		if health.CanDiagnose(object.GroupKind()) && (object.Failed || isClaim && object.Unready != "") {
			finding, _ = health.Diagnose(ctx, connection.Client, object.ID) // its own status says enough
		}
		if object.Failed {
			s.Problems = slices.DeleteFunc(s.Problems, func(p Problem) bool { return p.Object == object.ID })
			message := strings.TrimSuffix(object.String()+" has failed: "+object.Unready+": "+finding.Cause, ": ")
			s.Problems = append(s.Problems, Problem{Type: result.Degraded, Addon: addon.Name, Object: object.ID, Message: message})
			return record.Degraded
		}
		if object.Unready != "" && !finding.Healthy {
			phase = record.Progressing
		}
	}
	if present < addon.Objects {
		return record.Progressing
	}
	return phase
}

// hooksOf counts an addon's hooks, which need not exist, and reports whether one has failed.
func (s *Status) hooksOf(addon Addon) (count int, failed bool) {
	for _, release := range s.state.Releases {
		if release.Addon == manifest.LabelValue(addon.Name) {
			count, failed = count+release.Hooks, failed || release.Run.Failure != ""
		}
	}
	return count, failed
}
