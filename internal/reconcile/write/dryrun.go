package write

import (
	"cmp"
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/reconcile/applier/schemas"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/kops"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/diff"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// DryRun is the Writer that stores nothing. It tells the cache what each apply would have made, so that the pass goes
// on as if the apply had been real.
type DryRun struct {
	Target
	// onServer is false if the API server is not even asked to try an apply.
	onServer bool
	// schemas checks the objects that the server is not asked to try.
	schemas *schemas.Checker

	// The server cannot try an object against things that it has not been given, so these fields remember them.
	mu              sync.Mutex
	newNamespaces   sets.Set[string]
	newSchemas      sets.Set[schema.GroupKind]
	deletedServices sets.Set[manifest.ID]
	details         map[manifest.ID]brakes.Details
}

// NewDryRun returns a DryRun. With onServer the API server tries each apply, which takes the right to write.
func NewDryRun(target Target, onServer bool) *DryRun {
	return &DryRun{
		Target:          target,
		onServer:        onServer,
		schemas:         schemas.NewChecker(target.Connection.Discovery),
		newNamespaces:   sets.New[string](),
		newSchemas:      sets.New[schema.GroupKind](),
		deletedServices: sets.New[manifest.ID](),
		details:         map[manifest.ID]brakes.Details{},
	}
}

// CheckSchema checks an object against the cluster's OpenAPI schema, without reading the live object.
func (d *DryRun) CheckSchema(object *manifest.Object) error { return d.schemas.Check(object) }

// Apply implements Writer.
func (d *DryRun) Apply(ctx context.Context, request applier.Request) (result.Write, error) {
	object := request.Object
	unknownValues := d.Connection.WithoutSecrets && object.Annotations[manifest.SensitiveAnnotation] != ""
	d.mu.Lock()
	onServer := d.onServer && !d.newNamespaces.Has(object.Namespace) && !unknownValues
	newSchema := d.newSchemas.Has(object.GroupKind())
	freed := d.deletedServices.UnsortedList()
	d.mu.Unlock()

	change, err := d.preview(ctx, request, onServer)
	displaces := func(old manifest.ID) bool { return applier.Displaces(ctx, d.Connection, object, old) }
	if err != nil && (newSchema || applier.AddressTaken(err) && slices.ContainsFunc(freed, displaces)) {
		change, err = d.preview(ctx, request, false)
	}
	if err != nil {
		return result.Write{}, d.withAdvice(object, err)
	}
	written := result.Write{Object: d.assume(request, change), Recreated: change.Recreated, Changed: change.Changed}
	if unknownValues {
		diff.Disregard(object, change.Before, change.After)
	}
	written.Diff, err = diff.Unified(object, change.Before, change.After)
	written.Unknown = unknownValues && written.Diff == "" && !request.Adopting
	return written, err
}

func (d *DryRun) preview(ctx context.Context, request applier.Request, onServer bool) (applier.Change, error) {
	resource, err := d.resourceOf(ctx, request.Object)
	if err != nil && onServer {
		return applier.Change{}, err
	} else if err != nil {
		resource, _ = d.Connection.Resource(ctx, request.Object.ID) // It is needed only if the object exists.
	}
	request.Resource = resource
	if !onServer {
		if err := d.schemas.Check(request.Object); err != nil {
			return applier.Change{}, err
		}
	}
	return applier.Preview(ctx, d.Connection.Client, request, onServer)
}

// assume returns the summary of an object as its apply would leave it, and puts that summary in the cache.
func (d *DryRun) assume(request applier.Request, change applier.Change) *live.Object {
	object := request.Object
	after := change.After.DeepCopy()
	after.SetLabels(change.Marked.Labels)
	after.SetAnnotations(change.Marked.Annotations)
	after.SetUID(cmp.Or(after.GetUID(), types.UID(object.Key())))
	summary := live.Summarize(object.GroupKind(), after)
	d.Cache.Assume(summary)

	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case object.Defines != nil && (request.Live == nil || request.Live.Marks().Hash != summary.Marks().Hash):
		d.newSchemas.Insert(object.Defines.GroupKind)
		d.schemas.Define(object)
	case object.GroupKind() == manifest.Namespace && request.Live == nil:
		d.newNamespaces.Insert(object.Name)
	case manifest.IsWorkload(object.GroupKind()):
		d.details[object.ID] = brakes.DetailsOf(after)
	}
	return summary
}

// Delete implements Writer. The verdicts that are due stay so, which counts as done.
func (d *DryRun) Delete(_ context.Context, deletion Deletion) []pruner.Verdict {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, v := range deletion.Verdicts {
		if v.Decision == pruner.Deletable && v.GroupKind() == manifest.Service {
			d.deletedServices.Insert(v.ID)
		}
	}
	return deletion.Verdicts
}

// Simulated implements Writer.
func (d *DryRun) Simulated(id manifest.ID) (brakes.Details, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	details, simulated := d.details[id]
	details.Simulated = true
	return details, simulated
}

// EnsureNamespace implements Writer.
func (d *DryRun) EnsureNamespace(ctx context.Context, name string) (bool, error) {
	missing, err := d.lacksNamespace(ctx, name)
	d.mu.Lock()
	defer d.mu.Unlock()
	created := missing && !d.newNamespaces.Has(name)
	if created {
		d.newNamespaces.Insert(name)
	}
	return created, err
}

// AwaitKind does nothing.
func (*DryRun) AwaitKind(context.Context, *manifest.Object, live.Tracking) {}

// DeletePod does nothing.
func (*DryRun) DeletePod(context.Context, *corev1.Pod) error { return nil }

// SetJobTTL does nothing.
func (*DryRun) SetJobTTL(context.Context, manifest.ID, int64) error { return nil }

// FollowUpKOps does nothing.
func (*DryRun) FollowUpKOps(context.Context, kops.Installed) error { return nil }

// Keep does nothing.
func (*DryRun) Keep(context.Context, kept.Packed) error { return nil }

// DropKept does nothing.
func (*DryRun) DropKept(context.Context, sets.Set[string]) error { return nil }

// SaveRecord does nothing.
func (*DryRun) SaveRecord(context.Context, *record.Draft, func(*record.State) bool) error { return nil }

// SetControl does nothing.
func (*DryRun) SetControl(context.Context, record.Control, string) error { return nil }

// WithdrawControl does nothing.
func (*DryRun) WithdrawControl(context.Context, record.Control, string) error { return nil }

// SendEvents does nothing.
func (*DryRun) SendEvents(context.Context, []result.Outcome) {}
