package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/restmapper"

	"channeld.io/channeld/internal/base/suggest"
)

// ErrNotServed means that the cluster has answered and has no such kind. If the kind's API group has not answered,
// the error is a different one, because the kind may still have objects.
var ErrNotServed = errors.New("not served by this cluster")

// Resource says where the API server serves the objects of a kind.
type Resource struct {
	schema.GroupVersionResource
	Kind       schema.GroupKind
	Namespaced bool
	// Stored is false for kinds that only answer questions, such as TokenReview.
	Stored     bool
	Categories []string
}

// Catalog lists the kinds that a cluster served at one moment.
type Catalog struct {
	kinds  map[schema.GroupKind][]Resource // the preferred version first
	groups []*restmapper.APIGroupResources
	silent sets.Set[string]
	short  map[string]schema.GroupKind
	// stored holds the preferred resources that have objects, by RESOURCE.GROUP.
	stored   map[string]Resource
	versions sets.Set[string]
	// checked is set if CompleteCatalog has compared the catalog with the cluster's CRDs and APIServices.
	checked bool
}

// NewCatalog returns a catalog of resources, with each kind's preferred version first.
func NewCatalog(resources ...Resource) *Catalog {
	c := &Catalog{
		kinds:    map[schema.GroupKind][]Resource{},
		silent:   sets.New[string](),
		versions: sets.New[string](),
		short:    map[string]schema.GroupKind{},
		stored:   map[string]Resource{},
	}
	for _, resource := range resources {
		c.addResource(resource)
	}
	return c
}

func (c *Catalog) addResource(resource Resource) {
	if resource.Stored && len(c.kinds[resource.Kind]) == 0 {
		c.stored[resource.GroupResource().String()] = resource
	}
	version := resource.GroupVersion().String()
	c.versions.Insert(version, version+"/"+resource.Kind.Kind)
	c.kinds[resource.Kind] = append(c.kinds[resource.Kind], resource)
}

// discover reads the catalog. It does not use restmapper.GetAPIGroupResources, which hides the groups that have
// failed, so that their kinds would seem not to be served.
func discover(ctx context.Context, client discovery.DiscoveryInterface) (*Catalog, error) {
	withContext := discovery.ToDiscoveryInterfaceWithContext(client)
	groups, lists, err := discovery.ServerGroupsAndResourcesWithContext(ctx, withContext)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, fmt.Errorf("asking the API server what it serves: %w", err)
	}
	c := NewCatalog()
	for version := range failed {
		c.silent.Insert(version.Group)
	}
	served := map[string][]metav1.APIResource{}
	for _, list := range lists {
		served[list.GroupVersion] = list.APIResources
	}
	for _, group := range groups {
		versioned := map[string][]metav1.APIResource{}
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			if _, seen := versioned[version.Version]; !seen {
				versioned[version.Version] = served[version.GroupVersion]
				c.add(schema.GroupVersion{Group: group.Name, Version: version.Version}, served[version.GroupVersion])
			}
		}
		c.groups = append(c.groups, &restmapper.APIGroupResources{Group: *group, VersionedResources: versioned})
	}
	// Discovery ignores a 404 for the core group. Every cluster has that group, so such an answer is wrong.
	if len(c.kinds[schema.GroupKind{Kind: "Namespace"}]) == 0 {
		return nil, errors.New("asking the API server what it serves: its answer lacks the core API group")
	}
	return c, nil
}

func (c *Catalog) add(version schema.GroupVersion, resources []metav1.APIResource) {
	for _, r := range resources {
		if strings.Contains(r.Name, "/") {
			continue
		}
		kind := schema.GroupKind{Group: version.Group, Kind: r.Kind}
		for _, name := range r.ShortNames {
			c.short[name] = cmp.Or(c.short[name], kind)
		}
		c.addResource(Resource{
			GroupVersionResource: version.WithResource(r.Name),
			Kind:                 kind,
			Namespaced:           r.Namespaced,
			Stored:               slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "delete"),
			Categories:           r.Categories,
		})
	}
}

// Find returns the resource of a kind at a version, or at the preferred one if
// version is empty.
func (c *Catalog) Find(kind schema.GroupKind, version string) (Resource, error) {
	var others []string
	for _, resource := range c.kinds[kind] {
		if version == "" || resource.Version == version {
			return resource, nil
		}
		others = append(others, resource.GroupVersion().String())
	}
	switch {
	case c.silent.Has(kind.Group):
		return Resource{}, SilentGroup(kind.Group)
	case len(others) > 0:
		served := strings.Join(others, " or ")
		return Resource{}, fmt.Errorf("version %s of %s is %w: use %s", version, kind, ErrNotServed, served)
	default:
		return Resource{}, fmt.Errorf("kind %s is %w", kind, ErrNotServed)
	}
}

// SilentGroup returns the error for an API group that does not answer. See [Catalog.Silent].
func SilentGroup(group string) error {
	return fmt.Errorf("API group %s does not answer: check its APIService", group)
}

// Versions returns each GROUP/VERSION that is served, and each GROUP/VERSION/KIND. Treat it as read-only.
func (c *Catalog) Versions() sets.Set[string] { return c.versions }

// Stored returns the preferred resource of every kind that stores objects, sorted by kind.
func (c *Catalog) Stored() []Resource {
	byKind := func(a, b Resource) int { return strings.Compare(a.Kind.String(), b.Kind.String()) }
	return slices.SortedFunc(maps.Values(c.stored), byKind)
}

// DefinedBy returns the resource of the CustomResourceDefinition with a name, if it is served.
func (c *Catalog) DefinedBy(crd string) (Resource, bool) {
	resource, served := c.stored[crd]
	return resource, served
}

// Silent returns the API groups that did not answer.
func (c *Catalog) Silent() []string {
	return sets.List(c.silent)
}

// Resolve returns the kind that a person means by "Deployment", "deployments", "deploy" or "deployment.apps". For
// an unknown name, the error suggests similar names.
func (c *Catalog) Resolve(name string) (schema.GroupKind, error) {
	if kind := cmp.Or(c.short[name], schema.ParseGroupKind(name)); c.kinds[kind] != nil {
		return kind, nil
	}
	resource := schema.ParseGroupResource(strings.ToLower(name)).WithVersion("")
	// The error is ignored, because it says only that nothing matches.
	matches, _ := restmapper.NewDiscoveryRESTMapper(c.groups).KindsFor(resource)
	names := sets.New[string]()
	for _, match := range matches {
		if match.Group == "" {
			return match.GroupKind(), nil
		}
		names.Insert(match.GroupKind().String())
	}
	if len(names) == 1 {
		return matches[0].GroupKind(), nil
	} else if len(names) > 1 {
		choices := strings.Join(sets.List(names), " or ")
		return schema.GroupKind{}, fmt.Errorf("kind %q is ambiguous: use %s", name, choices)
	}
	for kind := range c.kinds {
		names.Insert(kind.Kind, kind.String())
	}
	suggestion := suggest.Near(name, sets.List(names))
	return schema.GroupKind{}, fmt.Errorf("kind %q is %w%s", name, ErrNotServed, suggestion)
}
