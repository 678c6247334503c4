package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/health"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/applier"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// fewToList is the number of objects of a kind up to which a GET each is cheaper than a list.
const fewToList = 4

// detailsMemory holds what has been read for the brakes.
type detailsMemory struct {
	objects map[manifest.ID]versionedDetails
	// namesakes is nil until they have been looked for.
	namesakes map[string]*record.State
}

type versionedDetails struct {
	version string
	brakes.Details
}

// wantedDetails names an object to read, unless it has been at this version.
type wantedDetails struct {
	id      manifest.ID
	version string
	// addon is the label of its addon, if it has our marks.
	addon string
}

// readFacts completes the brakes' facts with those that take a request.
func (p *pruneStep) readFacts(ctx context.Context, facts *brakes.Facts, all []pruner.Candidate, last detailsMemory, recheck bool) detailsMemory {
	screen := pruner.Pruner{Channel: p.options.Channel, StateNamespace: p.options.StateNamespace}
	candidates := slices.DeleteFunc(slices.Clone(all), func(c pruner.Candidate) bool { return !screen.Screen(c).Decision.Due() })
	next := detailsMemory{objects: map[manifest.ID]versionedDetails{}}
	reader := detailsReader{connection: p.connection, channel: p.options.Channel, last: last.objects, next: next.objects}

	var wanted []wantedDetails
	var replacements []manifest.ID
	for _, c := range candidates {
		if brakes.NeedsDetails(c.GroupKind()) {
			wanted = append(wanted, wantedDetails{c.ID, c.ResourceVersion, c.Marks().Addon})
			replacements = append(replacements, brakes.Replacements(facts, c)...)
		}
	}
	for _, id := range replacements {
		if details, simulated := p.actor.Simulated(id); simulated {
			next.objects[id] = versionedDetails{Details: details}
		} else if object := p.cache.Object(id); object != nil {
			wanted = append(wanted, wantedDetails{id, object.ResourceVersion, object.Marks().Addon})
		}
	}
	reader.read(ctx, wanted)
	var claims []wantedDetails
	for _, id := range replacements {
		for _, claim := range next.objects[id].Claims {
			claims = append(claims, wantedDetails{id: claim})
		}
	}
	reader.read(ctx, claims)

	facts.Details = map[manifest.ID]brakes.Details{}
	for id, known := range next.objects {
		facts.Details[id] = known.Details
	}
	facts.Displaced = p.displaced(ctx, facts, candidates)
	if slices.ContainsFunc(candidates, brakes.MayBeNamesakes) {
		facts.Namesakes = last.namesakes
		if last.namesakes == nil || recheck && len(last.namesakes) > 0 {
			facts.Namesakes, facts.NamesakesErr = p.store.Namesakes(ctx)
		}
		next.namesakes = facts.Namesakes
	}
	return next
}

// displaced returns the Services whose address is all that keeps another from being created.
func (p *pruneStep) displaced(ctx context.Context, facts *brakes.Facts, candidates []pruner.Candidate) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, step := range facts.Outstanding {
		if step.Failure == nil || !step.Failure.AddressTaken {
			continue
		}
		for _, c := range candidates {
			if c.GroupKind() == manifest.Service && applier.Displaces(ctx, p.connection, step.Object.Object, c.ID) {
				uids.Insert(c.UID)
			}
		}
	}
	return uids
}

// detailsReader fills next, from last where that has the version.
type detailsReader struct {
	connection *live.Connection
	channel    string
	last, next map[manifest.ID]versionedDetails
}

func (r detailsReader) read(ctx context.Context, wanted []wantedDetails) {
	// The marked objects of a kind can share a list, and the others are read one by one.
	byKind := map[schema.GroupKind][]wantedDetails{}
	var groups [][]wantedDetails
	for _, w := range wanted {
		known, read := r.last[w.id]
		switch {
		case read && known.version == w.version && known.Err == nil:
			r.next[w.id] = known
		case w.addon == "":
			groups = append(groups, []wantedDetails{w})
		default:
			byKind[w.id.GroupKind()] = append(byKind[w.id.GroupKind()], w)
		}
	}
	groups = slices.AppendSeq(groups, maps.Values(byKind))
	for i, found := range parallel.Map(groups, parallel.Requests, func(group []wantedDetails) map[manifest.ID]brakes.Details { return r.readGroup(ctx, group) }) {
		for _, w := range groups[i] {
			r.next[w.id] = versionedDetails{w.version, found[w.id]}
		}
	}
}

func (r detailsReader) readGroup(ctx context.Context, group []wantedDetails) map[manifest.ID]brakes.Details {
	if len(group) > fewToList {
		if found, err := r.list(ctx, group); err == nil {
			return found
		}
	}
	found := map[manifest.ID]brakes.Details{}
	for i, details := range parallel.Map(group, parallel.Requests, func(w wantedDetails) brakes.Details { return r.get(ctx, w.id) }) {
		found[group[i].id] = details
	}
	return found
}

func (r detailsReader) list(ctx context.Context, group []wantedDetails) (map[manifest.ID]brakes.Details, error) {
	addons, namespaces := sets.New[string](), sets.New[string]()
	for _, w := range group {
		addons.Insert(w.addon)
		namespaces.Insert(w.id.Namespace)
	}
	query := cluster.Query{
		Kind:    group[0].id.GroupKind(),
		Labels:  fmt.Sprintf("%s,%s in (%s)", pruner.ChannelSelector(r.channel), manifest.AddonLabel, strings.Join(sets.List(addons), ",")),
		Content: true,
	}
	if len(namespaces) == 1 {
		query.Namespace = group[0].id.Namespace
	}
	found := map[manifest.ID]brakes.Details{}
	visit := func(object metav1.Object) error {
		if whole, ok := object.(*unstructured.Unstructured); ok {
			found[manifest.NewID(query.Kind, whole.GetNamespace(), whole.GetName())] = detailsOf(whole)
		}
		return nil
	}
	if query.Kind == manifest.Service {
		// Only these can have an address. Before Kubernetes 1.31 the server cannot pick them out.
		balancers := query
		balancers.Fields = "spec.type=LoadBalancer"
		if _, err := r.connection.Visit(ctx, balancers, visit); !apierrors.IsBadRequest(err) {
			return found, err
		}
	}
	_, err := r.connection.Visit(ctx, query, visit)
	return found, err
}

func (r detailsReader) get(ctx context.Context, id manifest.ID) brakes.Details {
	whole, err := r.connection.GetWhole(ctx, id)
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
