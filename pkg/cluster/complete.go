package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/manifest"
)

var (
	definitions = v1Resource(manifest.CRD, "customresourcedefinitions")
	apiServices = v1Resource(manifest.APIService, "apiservices")
)

func v1Resource(kind schema.GroupKind, name string) Resource {
	return Resource{GroupVersionResource: kind.WithVersion("v1").GroupVersion().WithResource(name), Kind: kind}
}

// discoveryLag is how long to wait for discovery to show a CRD that has just been established.
var discoveryLag = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: 4}

// CompleteCatalog reads a new catalog, and compares it with the CRDs and APIServices that exist. An API server that
// has just started leaves their groups out of discovery, and reports no error. Such groups count as Silent. If the
// account may not list CRDs and APIServices, the catalog is trusted as it is.
func (c *Client) CompleteCatalog(ctx context.Context) (*Catalog, error) {
	var catalog *Catalog
	err := wait.ExponentialBackoffWithContext(ctx, discoveryLag, func(ctx context.Context) (complete bool, err error) {
		catalog, complete, err = c.checkedCatalog(ctx)
		return complete, err
	})
	if err != nil && (catalog == nil || ctx.Err() != nil) {
		return nil, err
	}
	c.remember(catalog)
	return catalog, nil
}

// Locate returns the preferred resource of a kind. Unlike Catalog.Find, it returns ErrNotServed only after checking
// the catalog, so that error proves that the kind has no objects.
func (c *Client) Locate(ctx context.Context, kind schema.GroupKind) (Resource, error) {
	catalog, err := c.Catalog(ctx)
	if err != nil {
		return Resource{}, err
	}
	resource, err := catalog.Find(kind, "")
	if !errors.Is(err, ErrNotServed) || catalog.checked {
		return resource, err
	}
	c.checking.Lock()
	defer c.checking.Unlock()
	catalog, err = c.Catalog(ctx)
	if err == nil && !catalog.checked {
		catalog, err = c.CompleteCatalog(ctx)
	}
	if err != nil {
		return Resource{}, err
	}
	return catalog.Find(kind, "")
}

func (c *Client) checkedCatalog(ctx context.Context) (catalog *Catalog, complete bool, err error) {
	namesOf := func(resource Resource) ([]string, error) { return c.registeredNames(ctx, resource) }
	registered, errs := parallel.Try([]Resource{definitions, apiServices}, 2, namesOf)
	if err := errors.Join(errs...); err != nil {
		return nil, false, err
	}
	catalog, err = c.discover(ctx)
	if err != nil {
		return nil, false, err
	}
	missing, err := c.missingGroups(ctx, catalog, registered[0], registered[1])
	if err != nil {
		return nil, false, err
	}
	catalog.silent.Insert(missing...)
	catalog.checked = true
	return catalog, len(missing) == 0, nil
}

func (c *Client) registeredNames(ctx context.Context, resource Resource) ([]string, error) {
	// Leave out the APIServices that the server manages for CRDs, because they stay for a moment after the CRD has
	// gone.
	query := Query{Labels: "kube-aggregator.kubernetes.io/automanaged!=true", PageSize: LargePage}
	var names []string
	_, err := c.visit(ctx, resource, query, func(object metav1.Object) error {
		if object.GetDeletionTimestamp() == nil {
			names = append(names, object.GetName())
		}
		return nil
	})
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return names, err
}

// missingGroups returns the API groups that the catalog should have and lacks. It takes the names of the CRDs,
// which are RESOURCE.GROUP, and the names of the APIServices, which are VERSION.GROUP.
func (c *Client) missingGroups(ctx context.Context, catalog *Catalog, crds, services []string) ([]string, error) {
	known := catalog.silent.Clone()
	for _, group := range catalog.groups {
		known.Insert(group.Group.Name)
	}
	missing := sets.New[string]()
	for _, name := range services {
		if _, group, _ := strings.Cut(name, "."); !known.Has(group) {
			missing.Insert(group)
		}
	}
	unserved := slices.DeleteFunc(crds, func(name string) bool {
		_, served := catalog.DefinedBy(name)
		return served
	})
	for _, name := range unserved {
		group := schema.ParseGroupResource(name).Group
		if missing.Has(group) {
			continue
		}
		crd, err := c.Objects(definitions, "").Get(ctx, name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		if err == nil && shouldBeServed(crd) {
			missing.Insert(group)
		}
	}
	return sets.List(missing), nil
}

func shouldBeServed(crd *unstructured.Unstructured) bool {
	isServed := func(version any) bool { return untyped.Map(version)["served"] == true }
	isEstablished := func(condition any) bool {
		return untyped.Text(condition, "type") == "Established" && untyped.Text(condition, "status") == "True"
	}
	return slices.ContainsFunc(untyped.List(crd.Object, "spec", "versions"), isServed) &&
		slices.ContainsFunc(untyped.List(crd.Object, "status", "conditions"), isEstablished)
}
