// Package applier makes one object true with server-side apply, and gets past
// what stops a plain apply: earlier appliers, others' fields, immutable fields.
package applier

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// ErrNotYet marks an object that is not applied now and will be without help.
var ErrNotYet = errors.New("not applied yet")

// Request asks for one object.
type Request struct {
	// Object bears its marks.
	Object   *manifest.Object
	Resource cluster.Resource
	// Live is the object as it is, or nil if there is none.
	Live *live.Object
	// CreateOnly leaves all of an existing object alone but its marks.
	CreateOnly bool
	// Adopting is set if Live has never been this channel's.
	Adopting bool
	// Loss says what would be lost with the object; see pruner.Pruner.Loss.
	Loss func(context.Context, *cluster.Object) string
	// IsLeftover reports whether an object is the channel's and no longer declared.
	IsLeftover func(*cluster.Object) bool
	// MayDelete is asked before the object is deleted to be created again.
	MayDelete func(context.Context) error
}

// Reply is an object as the server answered an apply.
type Reply struct {
	*live.Object
	// Recreated is set once the old object is deleted, also with an error.
	Recreated bool
	// Changed names the fields that an adoption has changed.
	Changed []string
}

// Apply makes the object true. Its errors never quote a value of a Secret.
func Apply(ctx context.Context, client *cluster.Client, request Request) (Reply, error) {
	a := attempt{Request: request, client: client}
	reply, err := a.apply(withSubject(ctx, request.Object))
	reply.Recreated = a.recreated
	return reply, cluster.Explain(request.Object.ID, request.Object.Annotations, err)
}

func (a *attempt) apply(ctx context.Context) (reply Reply, err error) {
	var before *unstructured.Unstructured
	if a.Adopting {
		before, err = a.prepareAdoption(ctx, true)
		if err != nil {
			return Reply{}, err
		}
	}
	a.prepareBody()
	whole, err := a.run(ctx)
	if err != nil {
		return Reply{}, err
	}
	reply = Reply{Object: live.Summarize(a.Resource.Kind, whole), Changed: a.changedByAdoption(before, whole)}
	return reply, a.checkReply(reply.Object)
}

// checkReply fails an apply that the server has accepted and that has not had its effect.
func (a *attempt) checkReply(stored *live.Object) error {
	if stored.Terminating {
		return fmt.Errorf("%w: it is being deleted", ErrNotYet)
	}
	asked := &cluster.Object{ID: a.Object.ID, Labels: a.Object.Labels, Annotations: a.Object.Annotations}
	if stored.Marks() != asked.Marks() {
		return errors.New("admission removes or rewrites its channeld.io labels or annotations, without which it can be neither watched nor pruned: have the webhook or policy leave them")
	}
	return nil
}

// attempt is one go at a request.
type attempt struct {
	Request
	client *cluster.Client
	// dryRun sends every write as a dry run.
	dryRun    bool
	recreated bool
	// body, if set, is sent in place of Object.
	body []byte

	// desired is Object as it is to be applied, if that differs. declared are its
	// fields, and previous those of the last manifest.
	desired            *unstructured.Unstructured
	declared, previous declaredFields
	replicasRule       replicasRule
	changedBundles     caBundles
	// lastApplied is kubectl's last manifest of an object that is being adopted.
	lastApplied map[string]any

	// dropped are the fields that are to go from the object in compared, or nil if it
	// has not been read. reassigned is set if that takes a change of their owners.
	compared                 comparison
	dropped                  *fieldpath.Set
	reassigned, keptReplicas bool
}

// trial returns the same attempt as a dry run.
func (a *attempt) trial() *attempt {
	trial := *a
	trial.dryRun = true
	return &trial
}

func (a *attempt) get(ctx context.Context) (*unstructured.Unstructured, error) {
	return a.client.Objects(a.Resource, a.Object.Namespace).Get(ctx, a.Object.Name, metav1.GetOptions{})
}

// remedies each look at why an existing object refused the apply, and report
// whether they have removed the cause.
var remedies = []func(*attempt, context.Context, error) (bool, error){
	(*attempt).mendVersions, (*attempt).acceptRewrites, (*attempt).clearObstacles, (*attempt).recreate,
}

func (a *attempt) run(ctx context.Context) (metav1.Object, error) {
	if a.Live == nil {
		return a.withoutRefusedNulls(ctx, a.create)
	}
	if a.CreateOnly {
		return a.patchMarks(ctx)
	}
	if err := a.takeOver(ctx); err != nil {
		return nil, err
	}
	if err := a.decideReplicas(ctx); err != nil {
		return nil, err
	}
	if err := a.arrangeOwnership(ctx); err != nil {
		return nil, err
	}
	whole, err := a.withoutRefusedNulls(ctx, a.applyChecked)
	for _, remedy := range remedies {
		if err == nil {
			break
		}
		mended, failure := remedy(a, ctx, err)
		switch {
		case failure != nil:
			return nil, failure
		case mended && a.dryRun && a.body == nil:
			return nil, nil // the apply cannot be tried on what a dry run did not store
		case mended:
			whole, err = a.withoutRefusedNulls(ctx, a.applyYielding)
		}
	}
	return whole, err
}

func (a *attempt) create(ctx context.Context) (metav1.Object, error) {
	body, err := a.manifestJSON()
	if err != nil {
		return nil, err
	}
	return a.send(ctx, body, true)
}

func (a *attempt) dryRunOption() []string {
	if a.dryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

func (a *attempt) send(ctx context.Context, body []byte, force bool) (metav1.Object, error) {
	// An apply refuses a field that the schema lacks whatever fieldValidation says.
	// Anything but Ignore has the server parse the body a second time, only to
	// find repeated keys, which a parsed manifest cannot have.
	return a.patch(ctx, types.ApplyYAMLPatchType, manifest.EscapeControls(body), metav1.PatchOptions{Force: &force, FieldValidation: metav1.FieldValidationIgnore})
}

func (a *attempt) patch(ctx context.Context, how types.PatchType, body []byte, options metav1.PatchOptions) (metav1.Object, error) {
	options.FieldManager = cluster.FieldManager
	options.DryRun = a.dryRunOption()
	// Only these two have a use for the whole object in reply.
	if a.dryRun || a.Adopting {
		return a.client.Objects(a.Resource, a.Object.Namespace).Patch(ctx, a.Object.Name, how, body, options)
	}
	return a.client.Patch(ctx, a.Resource, a.Object.ID, how, body, options)
}
