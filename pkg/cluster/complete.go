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
	"channeld.io/channeld/pkg/manifest"
)

var (
	definitions = Resource{GroupVersionResource: schema.GroupVersionResource{Group: manifest.CRD.Group, Version: "v1", Resource: "customresourcedefinitions"}, Kind: manifest.CRD}
	apiServices = Resource{GroupVersionResource: schema.GroupVersionResource{Group: manifest.APIService.Group, Version: "v1", Resource: "apiservices"}, Kind: manifest.APIService}
)

// discoveryLag covers the moment between a definition being established and
// discovery showing it.
var discoveryLag = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: 4}

// CompleteCatalog asks discovery again, and checks its answer against the CRDs and
// APIServices that exist: an API server that has just started answers without
// their groups, and without an error. Groups that are missing count as Silent.
// An account that may not list those two kinds has to take discovery's word.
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

// Locate returns the preferred resource of a kind. Unlike that of Catalog.Find,
// its ErrNotServed has been checked, and so means that the kind has no objects.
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
	registered, errs := parallel.Try([]Resource{definitions, apiServices}, 2, func(resource Resource) ([]string, error) {
		return c.registeredNames(ctx, resource)
	})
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
	// The APIService of a CRD's group outlives the CRD for a moment.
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

// missingGroups takes the names of CRDs, which are RESOURCE.GROUP, and of
// APIServices, which are VERSION.GROUP.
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
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	conditions, _, _ := unstructured.NestedSlice(crd.Object, "status", "conditions")
	isServed := func(item any) bool {
		version, _ := item.(map[string]any)
		return version["served"] == true
	}
	isEstablished := func(item any) bool {
		condition, _ := item.(map[string]any)
		return condition["type"] == "Established" && condition["status"] == "True"
	}
	return slices.ContainsFunc(versions, isServed) && slices.ContainsFunc(conditions, isEstablished)
}
