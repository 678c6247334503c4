package write

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/kops"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/internal/reconcile/uninstall/finalizers"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/events"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Cluster is the Writer that changes the cluster.
type Cluster struct {
	Target
	Tracker *live.Tracker
	Store   *record.Store
	// Traffic, if set, is told of each apply and delete.
	Traffic *Traffic

	kinds kindWaiter
}

// Apply implements Writer.
func (c *Cluster) Apply(ctx context.Context, request applier.Request) (_ result.Write, err error) {
	request.Resource, err = c.resourceOf(ctx, request.Object)
	if err == nil && request.Live == nil && kops.IsBlankCA(request.Object) {
		request.Object, err = kops.FillCA(request.Object)
	}
	if err != nil {
		return result.Write{}, err
	}
	sender := request.Object.Labels[manifest.AddonLabel]
	end := c.Traffic.begin(Written{ID: request.Object.ID, Sender: sender, Before: request.Live})
	reply, err := applier.Apply(ctx, c.Connection.Client, request)
	if reply.Object != nil && reply.Labels[manifest.ChannelLabel] != "" {
		c.Cache.Wrote(reply.Object)
	}
	end(err)
	written := result.Write{Object: reply.Object, Recreated: reply.Recreated, Changed: reply.Changed}
	return written, c.withAdvice(request.Object, err)
}

// Try implements Writer.
func (c *Cluster) Try(ctx context.Context, request applier.Request) error {
	err := c.Target.Try(ctx, request)
	c.Traffic.answered(err)
	return err
}

// AwaitKind implements Writer.
func (c *Cluster) AwaitKind(ctx context.Context, definition *manifest.Object, tracking live.Tracking) {
	kind := definition.Defines.GroupKind
	c.kinds.await(ctx, c.Connection, definition, func() {
		if !c.Cache.Tracks(kind, tracking.Scope[kind]) {
			c.Tracker.Track(ctx, tracking)
		}
	})
}

// Delete implements Writer.
func (c *Cluster) Delete(ctx context.Context, deletion Deletion) []pruner.Verdict {
	return deletion.Pruner.Delete(ctx, remover{c, deletion.Before}, deletion.Verdicts, deletion.NoWait)
}

// Simulated implements Writer.
func (*Cluster) Simulated(manifest.ID) (brakes.Details, bool) { return brakes.Details{}, false }

// EnsureNamespace implements Writer.
func (c *Cluster) EnsureNamespace(ctx context.Context, name string) (bool, error) {
	missing, err := c.lacksNamespace(ctx, name)
	if !missing {
		return false, err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	options := metav1.CreateOptions{FieldManager: cluster.FieldManager}
	_, err = c.Connection.Core.Namespaces().Create(ctx, namespace, options)
	if apierrors.IsAlreadyExists(err) {
		return false, nil
	}
	return err == nil, err
}

// DeletePod implements Writer.
func (c *Cluster) DeletePod(ctx context.Context, pod *corev1.Pod) error {
	samePod := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	return ignoreNotFound(c.Connection.Core.Pods(pod.Namespace).Delete(ctx, pod.Name, *samePod))
}

// SetJobTTL implements Writer.
func (c *Cluster) SetJobTTL(ctx context.Context, job manifest.ID, seconds int64) error {
	resource, err := c.Connection.Resource(ctx, job)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"spec":{"ttlSecondsAfterFinished":%d}}`, seconds)
	options := metav1.PatchOptions{FieldManager: cluster.FieldManager}
	_, err = c.Connection.Patch(ctx, resource, job, types.MergePatchType, patch, options)
	return ignoreNotFound(err)
}

// StripFinalizers takes some finalizers off an object. Only a person asks for that, so it is no part of Writer.
func (c *Cluster) StripFinalizers(ctx context.Context, object *cluster.Object, names []string) finalizers.Outcome {
	return finalizers.Strip(ctx, c.Connection.Client, object, names)
}

// FollowUpKOps implements Writer.
func (c *Cluster) FollowUpKOps(ctx context.Context, addon kops.Installed) error {
	return kops.FollowUp(ctx, c.Connection.Client, addon)
}

// Keep implements Writer.
func (c *Cluster) Keep(ctx context.Context, content kept.Packed) error {
	return kept.Store{Record: c.Store}.Put(ctx, content)
}

// DropKept implements Writer.
func (c *Cluster) DropKept(ctx context.Context, inUse sets.Set[string]) error {
	return kept.Store{Record: c.Store}.Sweep(ctx, inUse)
}

// SaveRecord implements Writer.
func (*Cluster) SaveRecord(ctx context.Context, draft *record.Draft, suffices func(*record.State) bool) error {
	return draft.Save(ctx, suffices)
}

// SetControl implements Writer.
func (c *Cluster) SetControl(ctx context.Context, control record.Control, value string) error {
	return c.Store.Set(ctx, control, value)
}

// WithdrawControl implements Writer.
func (c *Cluster) WithdrawControl(ctx context.Context, control record.Control, value string) error {
	return c.Store.Withdraw(ctx, control, value)
}

// SendEvents implements Writer.
func (c *Cluster) SendEvents(ctx context.Context, outcomes []result.Outcome) {
	events.Send(ctx, c.Store, outcomes)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
