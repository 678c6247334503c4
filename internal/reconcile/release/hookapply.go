package release

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/internal/health"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// runOne applies a hook, unless that has been done for this phase. For a Job or a Pod it
// then waits, and returns how it has failed, if it has.
func (r *hookRun) runOne(ctx context.Context, hook *plan.Object) (failure string, err error) {
	marks := hook.Marks
	marks.Hash = manifest.HookHash(r.phase.ID())
	resource, err := r.resourceOf(ctx, hook)
	if err != nil {
		return "", err
	}
	var current *live.Object
	whole, err := r.turn.Connection.Objects(resource, hook.Namespace).Get(ctx, hook.Name, metav1.GetOptions{})
	if err == nil {
		current = live.Summarize(hook.GroupKind(), whole)
	} else if !apierrors.IsNotFound(err) {
		return "", err
	}
	if current == nil || current.Marks().Hash != marks.Hash || current.Terminating {
		if current != nil {
			current, err = r.makeWay(ctx, hook, current, whole)
			if err != nil {
				return "", err
			}
		}
		if err := r.apply(ctx, hook, marks, current); err != nil {
			return "", err
		}
	}
	if !hook.RunsToCompletion() {
		return "", nil
	}
	return r.awaitOutcome(ctx, hook)
}

// resourceOf asks again for a kind that is missing: an earlier hook may have defined it.
func (r *hookRun) resourceOf(ctx context.Context, hook *plan.Object) (cluster.Resource, error) {
	if _, err := r.turn.Connection.Locate(ctx, hook.GroupKind()); err != nil {
		r.turn.Connection.Forget()
		return cluster.Resource{}, fmt.Errorf("%w: %w", applier.ErrNotYet, err)
	}
	catalog, err := r.turn.Connection.Catalog(ctx)
	if err != nil {
		return cluster.Resource{}, err
	}
	return catalog.Find(hook.GroupKind(), hook.Version)
}

// isReusable reports whether a hook is applied to the object that has its name, instead of replacing that object. The
// error says why the hook can do neither.
func isReusable(hook *plan.Object, old *live.Object, adopt bool) (bool, error) {
	isOurs := old.Marks().BelongTo(hook.Marks.Channel, hook.Marks.StateNamespace)
	if objection := plan.Objection(hook, old, adopt); objection != "" && !isOurs {
		return false, errors.New(objection)
	}
	marker := old.Marker(manifest.IgnoreMarkers)
	switch {
	case marker != "":
		return false, errors.New("it is marked " + marker + ", and so cannot run as a hook")
	case old.Terminating:
		return false, nil
	case !hook.RunsToCompletion() && (!isOurs || !hasPolicy(hook, manifest.BeforeHookCreation)):
		return true, nil
	case !isOurs && old.Annotations["helm.sh/hook"] == "":
		return false, errors.New("somebody else's object has its name: delete that")
	}
	return false, nil
}

// makeWay deals with the object that has a hook's name. It returns that object if the hook is to be applied to it.
func (r *hookRun) makeWay(
	ctx context.Context, hook *plan.Object, old *live.Object, whole *unstructured.Unstructured,
) (*live.Object, error) {
	switch reusable, err := isReusable(hook, old, r.turn.Adopt); {
	case err != nil:
		return nil, err
	case reusable:
		return old, nil
	case old.Terminating:
		return nil, r.awaitGone(ctx, hook, old)
	}
	// A migration must not be cut short.
	running, err := health.HasRunningPod(ctx, r.turn.Connection.Client, whole)
	if err != nil {
		return nil, err
	}
	if running {
		r.waiting(hook, "its last run is still going; to stop that, delete the Job")
		if _, err := r.await(ctx, hook, hasEnded); err != nil {
			return nil, err
		}
	}
	spared, err := r.remove(ctx, []*plan.Object{hook}, false)
	switch {
	case err != nil:
		return nil, err
	case spared == "":
		return nil, r.awaitGone(ctx, hook, old)
	case hook.RunsToCompletion():
		return nil, errors.New("it cannot run again as a hook, since it " + spared)
	}
	return old, nil
}

func (r *hookRun) apply(ctx context.Context, hook *plan.Object, marks manifest.Marks, current *live.Object) error {
	object, err := withoutTTL(hook.Object)
	if err != nil {
		return err
	}
	action := result.Created
	if current != nil {
		action, marks.Shared = result.Updated, current.Marks().Shared
	}
	_, err = r.turn.Writer.Apply(ctx, applier.Request{
		Object:     object.Marked(marks),
		Live:       current,
		Adopting:   current != nil && !current.Marks().BelongTo(marks.Channel, marks.StateNamespace),
		Loss:       func(ctx context.Context, old *cluster.Object) string { return r.guards().Loss(ctx, old) },
		IsLeftover: func(*cluster.Object) bool { return false },
		MayDelete:  func(context.Context) error { return nil },
	})
	if err != nil {
		return err
	}
	r.tell(news{change: r.outcome(hook, action)})
	return nil
}

var ttlField = []string{"spec", "ttlSecondsAfterFinished"}

func ttlOf(object *manifest.Object) (seconds int64, found bool) {
	if object.GroupKind() == manifest.Job {
		seconds, found, _ = unstructured.NestedInt64(object.Unstructured().Object, ttlField...)
	}
	return seconds, found
}

func withoutTTL(object *manifest.Object) (*manifest.Object, error) {
	if _, found := ttlOf(object); !found {
		return object, nil
	}
	job := object.Unstructured()
	unstructured.RemoveNestedField(job.Object, ttlField...)
	encoded, err := job.MarshalJSON()
	if err != nil {
		return nil, err
	}
	parsed, err := manifest.Parse(object.Position.File, encoded)
	if err != nil {
		return nil, err
	}
	parsed[0].Annotations, parsed[0].Substituted = object.Annotations, true
	return parsed[0], nil
}
