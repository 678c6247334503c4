// Package cluster reads and changes the objects of a Kubernetes cluster by kind. It finds out which kinds the
// cluster serves, and describes objects without their content.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"

	"channeld.io/channeld/pkg/manifest"
)

// Client combines client-go's clients with a cached Catalog. It is safe for concurrent use.
type Client struct {
	Dynamic   dynamic.Interface
	Discovery discovery.DiscoveryInterface
	// Metadata is optional. If it is set, lists and gets download only the metadata of objects.
	Metadata metadata.Interface
	// WithoutSecrets removes the kind Secret from the catalog, so that no Secret is ever read.
	WithoutSecrets bool

	mu      sync.Mutex
	catalog *Catalog
	// checking makes concurrent calls of Locate share one check of the catalog.
	checking sync.Mutex
}

// Catalog returns the kinds that the cluster serves. It asks the server only if no catalog is cached.
func (c *Client) Catalog(ctx context.Context) (*Catalog, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	if c.catalog == nil {
		c.catalog, err = c.discover(ctx)
	}
	return c.catalog, err
}

// Forget drops the cached catalog, so that the next call of Catalog asks the server.
func (c *Client) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.catalog = nil
}

// Refresh reads a new catalog now. Until it returns, Catalog returns the old one.
func (c *Client) Refresh(ctx context.Context) (*Catalog, error) {
	catalog, err := c.discover(ctx)
	if err == nil {
		c.remember(catalog)
	}
	return catalog, err
}

func (c *Client) remember(catalog *Catalog) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.catalog = catalog
}

func (c *Client) discover(ctx context.Context) (*Catalog, error) {
	if cached, ok := c.Discovery.(discovery.CachedDiscoveryInterface); ok {
		cached.Invalidate()
	}
	catalog, err := discover(ctx, c.Discovery)
	if err == nil && c.WithoutSecrets {
		delete(catalog.kinds, manifest.Secret)
		delete(catalog.stored, "secrets")
	}
	return catalog, err
}

// Resource returns where an object is served, at its kind's preferred version.
func (c *Client) Resource(ctx context.Context, id manifest.ID) (Resource, error) {
	catalog, err := c.Catalog(ctx)
	if err != nil {
		return Resource{}, err
	}
	return catalog.Find(id.GroupKind(), "")
}

// Get returns the object, or nil if there is none.
func (c *Client) Get(ctx context.Context, id manifest.ID) (*Object, error) {
	resource, err := c.Locate(ctx, id.GroupKind())
	if err != nil {
		return nil, err
	}
	live, err := c.GetMetadata(ctx, resource, id.InScope(resource.Namespaced, ""))
	if live == nil {
		return nil, err
	}
	return Describe(resource.Kind, live), nil
}

// GetWhole returns an object with its content.
func (c *Client) GetWhole(ctx context.Context, id manifest.ID) (*unstructured.Unstructured, error) {
	resource, err := c.Resource(ctx, id)
	if err != nil {
		return nil, err
	}
	return c.Objects(resource, id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
}

// GetMetadata returns the object's whole metadata, or nil if there is no object.
func (c *Client) GetMetadata(ctx context.Context, resource Resource, id manifest.ID) (metav1.Object, error) {
	var live metav1.Object
	var err error
	if c.Metadata != nil {
		objects := c.Metadata.Resource(resource.GroupVersionResource).Namespace(id.Namespace)
		live, err = objects.Get(ctx, id.Name, metav1.GetOptions{})
	} else {
		live, err = c.Objects(resource, id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", id, err)
	}
	return live, nil
}

// Objects returns the dynamic client for a resource in a namespace.
func (c *Client) Objects(resource Resource, namespace string) dynamic.ResourceInterface {
	return c.Dynamic.Resource(resource.GroupVersionResource).Namespace(namespace)
}

// Delete deletes the object in the background, provided that it has not changed
// since it was described; if it has, the error is a Conflict. An object that is
// already gone counts as deleted. Errors quote no value of a Secret.
func (c *Client) Delete(ctx context.Context, object *Object) error {
	resource, err := c.Locate(ctx, object.GroupKind())
	if errors.Is(err, ErrNotServed) {
		return nil
	} else if err != nil {
		return err
	}
	options := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &object.UID, ResourceVersion: &object.ResourceVersion},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	err = c.Objects(resource, object.Namespace).Delete(ctx, object.Name, options)
	// A 404 that names no object means that the API version is gone. The object may still exist.
	if status := apierrors.APIStatus(nil); apierrors.IsNotFound(err) && errors.As(err, &status) {
		details := status.Status().Details
		if details != nil && details.Name != "" && !apierrors.IsUnexpectedServerError(err) {
			return nil
		}
		c.Forget()
	}
	return Explain(object.ID, object.Annotations, err)
}
