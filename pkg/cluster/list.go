package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	defaultPageSize = 500
	// LargePage is a PageSize for a caller that keeps all of the listed metadata in memory anyway.
	LargePage = 10_000
)

// Query selects objects of one kind.
type Query struct {
	Kind schema.GroupKind
	// Version is the API version to read. If it is empty, the preferred version is read.
	Version string
	// Namespace is empty for all namespaces. It is ignored if the kind is cluster-scoped.
	Namespace string
	// Labels and Fields are selectors, as kubectl takes them.
	Labels, Fields string
	// Content asks Visit for whole objects, as *unstructured.Unstructured.
	Content bool
	// PageSize is 500 unless set.
	PageSize int64
}

// List returns the objects that match. A kind that is not served has none.
func (c *Client) List(ctx context.Context, query Query) ([]*Object, error) {
	var objects []*Object
	list := func() error {
		objects = nil
		_, err := c.Visit(ctx, query, func(live metav1.Object) error {
			objects = append(objects, Describe(query.Kind, live))
			return nil
		})
		return err
	}
	err := list()
	// Discovery was out of date, or the list took longer than its continue token lasts.
	if apierrors.IsNotFound(err) || apierrors.IsResourceExpired(err) {
		err = list()
	}
	if errors.Is(err, ErrNotServed) {
		return nil, nil
	}
	return objects, err
}

// Visit calls visit for each object that matches, holding one page at a time,
// and stops at its first error. It returns the resourceVersion of the list,
// which is always a consistent read.
func (c *Client) Visit(ctx context.Context, query Query, visit func(metav1.Object) error) (string, error) {
	catalog, err := c.Catalog(ctx)
	if err != nil {
		return "", err
	}
	resource, err := catalog.Find(query.Kind, query.Version)
	if err != nil {
		return "", err
	}
	return c.visit(ctx, resource, query, visit)
}

func (c *Client) visit(
	ctx context.Context, resource Resource, query Query, visit func(metav1.Object) error,
) (string, error) {
	if !resource.Namespaced {
		query.Namespace = ""
	}
	options := metav1.ListOptions{
		LabelSelector: query.Labels,
		FieldSelector: query.Fields,
		Limit:         cmp.Or(query.PageSize, defaultPageSize),
	}
	for {
		page, err := c.page(ctx, resource, query, options)
		if apierrors.IsNotFound(err) {
			c.Forget() // the kind, or this version of it, has gone since discovery
		}
		if err != nil {
			return "", fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
		}
		if err := meta.EachListItem(page, func(item runtime.Object) error {
			live, err := meta.Accessor(item)
			if err != nil {
				return err
			}
			return visit(live)
		}); err != nil {
			return "", err
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

type listPage interface {
	runtime.Object
	metav1.ListInterface
}

func (c *Client) page(
	ctx context.Context, resource Resource, query Query, options metav1.ListOptions,
) (listPage, error) {
	if query.Content || c.Metadata == nil {
		return c.Objects(resource, query.Namespace).List(ctx, options)
	}
	return c.Metadata.Resource(resource.GroupVersionResource).Namespace(query.Namespace).List(ctx, options)
}
