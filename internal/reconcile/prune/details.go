package prune

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/health"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/env"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// knownDetails holds what has been read for the brakes.
type knownDetails struct {
	objects map[manifest.ID]versionedDetails
	// namesakes is nil until the other channels of this name have been looked for.
	namesakes map[string]*record.State
}

type versionedDetails struct {
	version string
	brakes.Details
}

// readDetails completes the brakes' facts with those that take a request.
func readDetails(
	ctx context.Context, e *env.Env, facts *brakes.Facts, all []pruner.Candidate, last knownDetails, recheck bool,
) knownDetails {
	screen := pruner.Pruner{Channel: e.Channel, StateNamespace: e.StateNamespace}
	isSpared := func(c pruner.Candidate) bool { return !screen.Screen(c).Decision.Due() }
	candidates := slices.DeleteFunc(slices.Clone(all), isSpared)
	next := knownDetails{objects: map[manifest.ID]versionedDetails{}}
	reader := detailsReader{env: e, last: last.objects, next: next.objects}

	var wanted []*cluster.Object
	var replacements []manifest.ID
	for _, c := range candidates {
		if brakes.NeedsDetails(c.GroupKind()) {
			wanted = append(wanted, c.Object)
			replacements = append(replacements, brakes.Replacements(facts, c)...)
		}
	}
	for _, id := range replacements {
		if details, simulated := e.Writer.Simulated(id); simulated {
			next.objects[id] = versionedDetails{Details: details}
		} else if object := e.Cache.Object(id); object != nil {
			wanted = append(wanted, object.Object)
		}
	}
	reader.read(ctx, wanted)
	var claims []*cluster.Object
	for _, id := range replacements {
		for _, claim := range next.objects[id].Claims {
			claims = append(claims, &cluster.Object{ID: claim})
		}
	}
	reader.read(ctx, claims)

	facts.Details = map[manifest.ID]brakes.Details{}
	for id, known := range next.objects {
		facts.Details[id] = known.Details
	}
	facts.Displaced = displaced(ctx, e.Connection, facts, candidates)
	if slices.ContainsFunc(candidates, brakes.MayBeNamesakes) {
		facts.Namesakes = last.namesakes
		if last.namesakes == nil || recheck && len(last.namesakes) > 0 {
			facts.Namesakes, facts.NamesakesErr = e.Store.Namesakes(ctx)
		}
		next.namesakes = facts.Namesakes
	}
	return next
}

// displaced returns the Services whose address is all that keeps another Service from being created.
func displaced(
	ctx context.Context, connection *live.Connection, facts *brakes.Facts, candidates []pruner.Candidate,
) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, step := range facts.Outstanding {
		if step.Failure == nil || !step.Failure.AddressTaken {
			continue
		}
		for _, c := range candidates {
			if c.GroupKind() == manifest.Service && applier.Displaces(ctx, connection, step.Object.Object, c.ID) {
				uids.Insert(c.UID)
			}
		}
	}
	return uids
}

// detailsReader fills next. It takes an object's details from last if that has the object's version.
type detailsReader struct {
	env        *env.Env
	last, next map[manifest.ID]versionedDetails
}

func (r detailsReader) read(ctx context.Context, objects []*cluster.Object) {
	unread := map[manifest.ID]*cluster.Object{}
	for _, object := range objects {
		if known, read := r.last[object.ID]; read && known.version == object.ResourceVersion && known.Err == nil {
			r.next[object.ID] = known
		} else {
			unread[object.ID] = object
		}
	}
	get := func(id manifest.ID) brakes.Details { return r.get(ctx, id) }
	list := func(group cluster.Group) map[manifest.ID]brakes.Details { return r.list(ctx, group, unread) }
	for id, details := range cluster.GetOrList(slices.Collect(maps.Keys(unread)), get, list) {
		r.next[id] = versionedDetails{unread[id].ResourceVersion, details}
	}
}

// list selects objects by their addons. It returns nil if it fails, or if some object is in no addon.
func (r detailsReader) list(
	ctx context.Context, group cluster.Group, objects map[manifest.ID]*cluster.Object,
) map[manifest.ID]brakes.Details {
	addons, found := sets.New[string](), map[manifest.ID]brakes.Details{}
	for _, id := range group.IDs {
		addons.Insert(objects[id].Marks().Addon)
		found[id] = brakes.Details{}
	}
	if addons.Has("") {
		return nil
	}
	query, labels := group.Query, strings.Join(sets.List(addons), ",")
	query.Labels = fmt.Sprintf("%s,%s in (%s)", pruner.ChannelSelector(r.env.Channel), manifest.AddonLabel, labels)
	query.Content = true
	visit := func(object metav1.Object) error {
		id := manifest.NewID(query.Kind, object.GetNamespace(), object.GetName())
		_, wanted := found[id]
		if whole, isWhole := object.(*unstructured.Unstructured); isWhole && wanted {
			found[id] = detailsOf(whole)
		}
		return nil
	}
	// Only a load balancer has an address. Before Kubernetes 1.31 the server cannot pick those out, and refuses.
	if query.Kind == manifest.Service {
		query.Fields = "spec.type=LoadBalancer"
	}
	_, err := r.env.Connection.Visit(ctx, query, visit)
	if query.Fields != "" && apierrors.IsBadRequest(err) {
		query.Fields = ""
		_, err = r.env.Connection.Visit(ctx, query, visit)
	}
	if err != nil {
		return nil
	}
	return found
}

func (r detailsReader) get(ctx context.Context, id manifest.ID) brakes.Details {
	whole, err := r.env.Connection.GetWhole(ctx, id)
	if apierrors.IsNotFound(err) {
		return brakes.Details{Unready: "it is missing"}
	} else if err != nil {
		return brakes.Details{Err: fmt.Errorf("reading %s: %w", id, err)}
	}
	return detailsOf(whole)
}

func detailsOf(whole *unstructured.Unstructured) brakes.Details {
	details := brakes.DetailsOf(whole)
	details.Unready = health.Of(whole).Unready
	return details
}
