package release

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/fields"

	"channeld.io/channeld/internal/health"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/pkg/cluster"
)

// longestBetweenChecks bounds the time for which the cause of a wait may be out of date.
const longestBetweenChecks = 10 * time.Minute

// hasEnded is true too of an object that is gone.
func hasEnded(object *live.Object) bool {
	return object == nil || object.Failed || object.Unready == ""
}

func (r *hookRun) awaitOutcome(ctx context.Context, hook *plan.Object) (failure string, err error) {
	r.waiting(hook, "")
	ended, err := r.await(ctx, hook, hasEnded)
	switch {
	case err != nil:
		return "", err
	case ended == nil:
		return "", fmt.Errorf("%w: it was deleted before it had finished as a hook, and runs again", applier.ErrNotYet)
	case !ended.Failed:
		return "", nil
	}
	return strings.TrimSuffix(ended.Unready+": "+r.cause(ctx, hook), ": "), nil
}

func (r *hookRun) awaitGone(ctx context.Context, hook *plan.Object, old *live.Object) error {
	lingering, err := r.turn.Connection.Get(ctx, hook.ID)
	if err != nil || lingering == nil {
		return err
	}
	r.waiting(hook, "its last run "+old.TerminatingReason())
	_, err = r.await(ctx, hook, func(object *live.Object) bool { return object == nil || object.UID != old.UID })
	return err
}

// cause returns what a Job's Pods say, if anything.
func (r *hookRun) cause(ctx context.Context, hook *plan.Object) string {
	if !health.CanDiagnose(hook.GroupKind()) {
		return ""
	}
	finding, _ := health.Diagnose(ctx, r.turn.Connection.Client, hook.ID) // its own status says enough
	return finding.Cause
}

// await watches a hook's object, and returns it as it first was when reached is true of it.
func (r *hookRun) await(ctx context.Context, hook *plan.Object, reached func(*live.Object) bool) (*live.Object, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	byName := fields.OneTermEqualSelector("metadata.name", hook.Name)
	query := cluster.Query{Kind: hook.GroupKind(), Namespace: hook.Namespace, Fields: byName.String(), Content: true}
	changes := make(chan live.Change)
	pause := r.turn.DiagnoseAfter
	recheck := time.NewTimer(pause)
	defer recheck.Stop()
	var feed *live.Feed
	for {
		if !feed.Current() {
			var err error
			feed, err = r.turn.Connection.Open(ctx, query, func(change live.Change) {
				select {
				case changes <- change:
				case <-ctx.Done():
				}
			})
			if err != nil {
				return nil, err
			}
			if object := feed.Object(hook.ID); reached(object) {
				return object, nil
			}
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case change := <-changes:
			if (change.Before != nil || change.After != nil) && reached(change.After) {
				return change.After, nil
			}
		case <-recheck.C:
			if cause := r.cause(ctx, hook); cause != "" {
				r.waiting(hook, cause)
			}
			pause = min(2*pause, longestBetweenChecks)
			recheck.Reset(pause)
		}
	}
}
