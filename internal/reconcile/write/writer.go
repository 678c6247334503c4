// Package write is the one place through which channeld changes a cluster. A Cluster writes for real, and a DryRun
// only shows what would be written. The linter keeps other packages from going around it.
package write

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/kops"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Writer makes every change that channeld makes to a cluster. It keeps the cache of live objects up to date with
// what it has written. It is safe for concurrent use.
type Writer interface {
	// Apply makes one object true. The request needs no Resource.
	Apply(ctx context.Context, request applier.Request) (result.Write, error)
	// Try returns the error that Apply would return, and stores nothing.
	Try(ctx context.Context, request applier.Request) error
	// AwaitKind returns once the cluster serves the kind of a CRD that has been applied, and the cache tracks that
	// kind. It also returns if that takes too long.
	AwaitKind(ctx context.Context, definition *manifest.Object, tracking live.Tracking)
	// Delete carries out the verdicts that are due, and returns all verdicts as they then stand.
	Delete(ctx context.Context, deletion Deletion) []pruner.Verdict
	// Simulated returns the details of an object that has been applied only for show.
	Simulated(id manifest.ID) (brakes.Details, bool)

	// EnsureNamespace creates a Namespace, with no marks, if it does not exist.
	EnsureNamespace(ctx context.Context, name string) (created bool, err error)
	// DeletePod deletes a Pod that its controller will replace.
	DeletePod(ctx context.Context, pod *corev1.Pod) error
	// SetJobTTL gives a Job its ttlSecondsAfterFinished.
	SetJobTTL(ctx context.Context, job manifest.ID, seconds int64) error
	// FollowUpKOps does what kOps would do after it has applied an addon.
	FollowUpKOps(ctx context.Context, addon kops.Installed) error

	// Keep stores a content for a later rollback, and DropKept deletes all contents but those with some digests.
	Keep(ctx context.Context, content kept.Packed) error
	DropKept(ctx context.Context, inUse sets.Set[string]) error
	// SaveRecord is record.Draft.Save.
	SaveRecord(ctx context.Context, draft *record.Draft, suffices func(stored *record.State) bool) error
	SetControl(ctx context.Context, control record.Control, value string) error
	WithdrawControl(ctx context.Context, control record.Control, value string) error
	SendEvents(ctx context.Context, outcomes []result.Outcome)
}

// Deletion is some verdicts to carry out.
type Deletion struct {
	Pruner   *pruner.Pruner
	Verdicts []pruner.Verdict
	// NoWait are the objects that do not wait for a custom resource that is terminating.
	NoWait sets.Set[types.UID]
	// Before, if set, is called before each request. Its error stops that request.
	Before func(*cluster.Object) error
}

// Target is what both kinds of writer work on.
type Target struct {
	Connection *live.Connection
	Cache      *live.Cache
	// VariablesOff is set if ${NAME} is applied as text.
	VariablesOff bool
}

// Try has the API server try an apply as a dry run.
func (t Target) Try(ctx context.Context, request applier.Request) (err error) {
	request.Resource, err = t.resourceOf(ctx, request.Object)
	if err == nil {
		_, err = applier.Preview(ctx, t.Connection.Client, request, true)
	}
	return t.withAdvice(request.Object, err)
}

func (t Target) resourceOf(ctx context.Context, object *manifest.Object) (cluster.Resource, error) {
	catalog, err := t.Connection.Catalog(ctx)
	if err != nil {
		return cluster.Resource{}, err
	}
	return catalog.Find(object.GroupKind(), object.Version)
}

// withAdvice points out a likely cause if the server has called an object invalid.
func (t Target) withAdvice(object *manifest.Object, err error) error {
	if t.VariablesOff && cluster.IsInvalid(err) && substitute.Needed(object.JSON()) {
		const advice = "its manifest has ${…}, and variables are off: if it uses any, pass --var or --vars-from"
		return fmt.Errorf("%w; %s", err, advice)
	}
	return err
}

func (t Target) lacksNamespace(ctx context.Context, name string) (bool, error) {
	existing, err := t.Connection.Get(ctx, manifest.NewID(manifest.Namespace, "", name))
	if apierrors.IsForbidden(err) {
		return false, nil // An account that is confined by a Role has been given its namespaces.
	}
	return existing == nil && err == nil, err
}
