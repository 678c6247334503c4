package reconcile

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/hooks"
	"channeld.io/channeld/internal/reconcile/kops"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/events"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// actor makes every change that a pass makes: a writer for real, and a dryRun for show.
type actor interface {
	// Apply also tells the cache. The request has no Resource yet.
	Apply(ctx context.Context, request applier.Request) (result.Write, error)
	// AwaitKinds returns once ready is true of what the cluster serves, and the
	// kinds are tracked, or when that has taken too long.
	AwaitKinds(ctx context.Context, ready func(*cluster.Catalog) bool, tracking live.Tracking)
	// Prune acts on the verdicts that are due. mayGo is asked before each request.
	Prune(ctx context.Context, p *pruner.Pruner, verdicts []pruner.Verdict, noWait sets.Set[types.UID], mayGo func(*cluster.Object) error) []pruner.Verdict
	// Simulated returns the details of an object that has been applied only for show.
	Simulated(id manifest.ID) (brakes.Details, bool)

	// EnsureNamespace creates a Namespace, with no marks, if there is none.
	EnsureNamespace(ctx context.Context, name string) (created bool, err error)
	// RunHooks starts a run, and reports whether that has ended already.
	RunHooks(ctx context.Context, run *hooks.Run) (ended bool)
	FollowUpKOps(ctx context.Context, addon kops.Installed) error
	SaveRecord(ctx context.Context, latest func() record.State) error
	SetControl(ctx context.Context, control record.Control, value string) error
	WithdrawControl(ctx context.Context, control record.Control, value string) error
	SendEvents(ctx context.Context, outcomes []result.Outcome)
}

const (
	// servingLimit is how long a pass waits for a new kind. With several API
	// servers a definition is established after five seconds.
	servingLimit = 15 * time.Second
	servingPoll  = 50 * time.Millisecond
)

// writer changes the cluster.
type writer struct {
	connection *live.Connection
	cache      *live.Cache
	tracker    *live.Tracker
	store      *record.Store
}

func (w *writer) Apply(ctx context.Context, request applier.Request) (result.Write, error) {
	resource, err := resourceOf(ctx, w.connection, request.Object)
	if err != nil {
		return result.Write{}, err
	}
	request.Resource = resource
	if request.Live == nil && kops.IsBlankCA(request.Object) {
		request.Object, err = kops.FillCA(request.Object)
		if err != nil {
			return result.Write{}, err
		}
	}
	reply, err := applier.Apply(ctx, w.connection.Client, request)
	if reply.Object != nil && reply.Labels[manifest.ChannelLabel] != "" {
		w.cache.Wrote(reply.Object)
	}
	return result.Write{Object: reply.Object, Recreated: reply.Recreated, Changed: reply.Changed}, err
}

func resourceOf(ctx context.Context, connection *live.Connection, object *manifest.Object) (cluster.Resource, error) {
	catalog, err := connection.Catalog(ctx)
	if err != nil {
		return cluster.Resource{}, err
	}
	return catalog.Find(object.GroupKind(), object.Version)
}

func (w *writer) AwaitKinds(ctx context.Context, ready func(*cluster.Catalog) bool, tracking live.Tracking) {
	// A kind that does not come fails its objects, which says more than this error.
	_ = wait.PollUntilContextTimeout(ctx, servingPoll, servingLimit, true, func(ctx context.Context) (bool, error) {
		catalog, err := w.connection.Refresh(ctx)
		return err == nil && ready(catalog), nil
	})
	w.tracker.Track(ctx, tracking)
}

func (w *writer) Prune(ctx context.Context, p *pruner.Pruner, verdicts []pruner.Verdict, noWait sets.Set[types.UID], mayGo func(*cluster.Object) error) []pruner.Verdict {
	return p.Delete(ctx, live.Remover{Client: w.connection.Client, Cache: w.cache, Before: mayGo}, verdicts, noWait)
}

func (*writer) Simulated(manifest.ID) (brakes.Details, bool) { return brakes.Details{}, false }

func (w *writer) EnsureNamespace(ctx context.Context, name string) (bool, error) {
	missing, err := lacksNamespace(ctx, w.connection, name)
	if !missing {
		return false, err
	}
	_, err = w.connection.Core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{FieldManager: cluster.FieldManager})
	if apierrors.IsAlreadyExists(err) {
		return false, nil
	}
	return err == nil, err
}

func lacksNamespace(ctx context.Context, connection *live.Connection, name string) (bool, error) {
	existing, err := connection.Get(ctx, manifest.NewID(manifest.Namespace, "", name))
	if apierrors.IsForbidden(err) {
		return false, nil // an account under a Role has been given its namespaces
	}
	return existing == nil && err == nil, err
}

func (*writer) RunHooks(ctx context.Context, run *hooks.Run) bool {
	go run.Execute(ctx)
	return false
}

func (w *writer) FollowUpKOps(ctx context.Context, addon kops.Installed) error {
	return kops.FollowUp(ctx, w.connection.Client, addon)
}

func (w *writer) SaveRecord(ctx context.Context, latest func() record.State) error {
	return w.store.Save(ctx, latest)
}

func (w *writer) SetControl(ctx context.Context, control record.Control, value string) error {
	return w.store.Set(ctx, control, value)
}

func (w *writer) WithdrawControl(ctx context.Context, control record.Control, value string) error {
	return w.store.Withdraw(ctx, control, value)
}

func (w *writer) SendEvents(ctx context.Context, outcomes []result.Outcome) {
	events.Send(ctx, w.store, outcomes)
}
