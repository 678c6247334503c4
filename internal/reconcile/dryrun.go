package reconcile

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/reconcile/applier/schemas"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/hooks"
	"channeld.io/channeld/internal/reconcile/kops"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/diff"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// dryRun stores nothing. It tells the cache what each apply would have made, so
// that the pass goes on as if it had.
type dryRun struct {
	connection *live.Connection
	cache      *live.Cache
	// onServer is false if the server is not even asked to try.
	onServer bool
	// schemas checks what the server is not asked to try.
	schemas *schemas.Checker

	// The server cannot try an object against what it has not been given.
	mu              sync.Mutex
	newNamespaces   sets.Set[string]
	newSchemas      sets.Set[schema.GroupKind]
	deletedServices sets.Set[manifest.ID]
	details         map[manifest.ID]brakes.Details
}

func newDryRun(connection *live.Connection, cache *live.Cache, onServer bool) *dryRun {
	return &dryRun{
		connection:      connection,
		cache:           cache,
		onServer:        onServer,
		schemas:         schemas.NewChecker(connection.Discovery),
		newNamespaces:   sets.New[string](),
		newSchemas:      sets.New[schema.GroupKind](),
		deletedServices: sets.New[manifest.ID](),
		details:         map[manifest.ID]brakes.Details{},
	}
}

func (d *dryRun) Apply(ctx context.Context, request applier.Request) (result.Write, error) {
	object := request.Object
	d.mu.Lock()
	unknownValues := d.connection.WithoutSecrets && object.Annotations[manifest.SensitiveAnnotation] != ""
	onServer := d.onServer && !d.newNamespaces.Has(object.Namespace) && !unknownValues
	newSchema, freed := d.newSchemas.Has(object.GroupKind()), d.deletedServices.UnsortedList()
	d.mu.Unlock()

	change, err := d.preview(ctx, request, onServer)
	displaces := func(old manifest.ID) bool { return applier.Displaces(ctx, d.connection, object, old) }
	if err != nil && (newSchema || applier.AddressTaken(err) && slices.ContainsFunc(freed, displaces)) {
		change, err = d.preview(ctx, request, false)
	}
	if err != nil {
		return result.Write{}, err
	}
	write := result.Write{Object: d.assume(request, change), Recreated: change.Recreated, Changed: change.Changed}
	if unknownValues {
		diff.Disregard(object, change.Before, change.After)
	}
	write.Diff, err = diff.Unified(object, change.Before, change.After)
	write.Unknown = unknownValues && write.Diff == "" && !request.Adopting
	return write, err
}

func (d *dryRun) preview(ctx context.Context, request applier.Request, onServer bool) (applier.Change, error) {
	resource, err := resourceOf(ctx, d.connection, request.Object)
	if err != nil && onServer {
		return applier.Change{}, err
	} else if err != nil {
		resource, _ = d.connection.Resource(ctx, request.Object.ID) // needed only if the object exists
	}
	request.Resource = resource
	if !onServer {
		if err := d.schemas.Check(request.Object); err != nil {
			return applier.Change{}, err
		}
	}
	return applier.Preview(ctx, d.connection.Client, request, onServer)
}

// assume returns the summary of an object as its apply would leave it, and goes on from that.
func (d *dryRun) assume(request applier.Request, change applier.Change) *live.Object {
	object := request.Object
	after := change.After.DeepCopy()
	after.SetLabels(change.Marked.Labels)
	after.SetAnnotations(change.Marked.Annotations)
	after.SetUID(cmp.Or(after.GetUID(), types.UID(object.Key())))
	summary := live.Summarize(object.GroupKind(), after)
	d.cache.Assume(summary)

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

func (d *dryRun) Prune(_ context.Context, _ *pruner.Pruner, verdicts []pruner.Verdict, _ sets.Set[types.UID], _ func(*cluster.Object) error) []pruner.Verdict {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, v := range verdicts {
		if v.Decision == pruner.Deletable && v.GroupKind() == manifest.Service {
			d.deletedServices.Insert(v.ID)
		}
	}
	return verdicts
}

func (d *dryRun) Simulated(id manifest.ID) (brakes.Details, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	details, simulated := d.details[id]
	details.Simulated = true
	return details, simulated
}

func (d *dryRun) EnsureNamespace(ctx context.Context, name string) (bool, error) {
	missing, err := lacksNamespace(ctx, d.connection, name)
	if missing {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.newNamespaces.Insert(name)
	}
	return missing, err
}

func (*dryRun) RunHooks(ctx context.Context, run *hooks.Run) bool {
	run.Preview(ctx)
	return true
}

func (*dryRun) AwaitKinds(context.Context, func(*cluster.Catalog) bool, live.Tracking) {}
func (*dryRun) FollowUpKOps(context.Context, kops.Installed) error                     { return nil }
func (*dryRun) SaveRecord(context.Context, func() record.State) error                  { return nil }
func (*dryRun) SetControl(context.Context, record.Control, string) error               { return nil }
func (*dryRun) WithdrawControl(context.Context, record.Control, string) error          { return nil }
func (*dryRun) SendEvents(context.Context, []result.Outcome)                           {}
