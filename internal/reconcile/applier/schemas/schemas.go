// Package schemas checks the fields of a manifest as server-side apply would. It serves an account that is not
// allowed to make dry runs.
package schemas

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/openapi"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"channeld.io/channeld/internal/reconcile/applier/nulls"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Checker reads each API group's OpenAPI schemas on first use. It is safe for concurrent use.
type Checker struct {
	paths func() (map[string]openapi.GroupVersion, error)

	mu     sync.Mutex
	served map[schema.GroupVersion]loader
	// defined holds the schemas of new or changed CRDs. They take precedence over the served schemas.
	defined map[schema.GroupVersionKind]loader
}

// loader reads schemas on first use. It returns nil if the cluster publishes none.
type loader func() (managedfields.TypeConverter, error)

// NewChecker returns a Checker for a cluster. It makes no request.
func NewChecker(client discovery.OpenAPIV3SchemaInterface) *Checker {
	return &Checker{
		paths:   sync.OnceValues(client.OpenAPIV3().Paths),
		served:  map[schema.GroupVersion]loader{},
		defined: map[schema.GroupVersionKind]loader{},
	}
}

// Check returns an error for a field that the schema lacks, or that has the wrong type.
func (c *Checker) Check(object *manifest.Object) error {
	converter, err := c.loaderOf(object.GroupKind().WithVersion(object.Version))()
	if err != nil {
		return fmt.Errorf("reading the cluster's OpenAPI schemas: %w", err)
	} else if converter == nil {
		return nil
	}
	fields := object.Unstructured()
	_, err = converter.ObjectToTyped(fields)
	for nulls.DropRefused(fields.Object, err) {
		_, err = converter.ObjectToTyped(fields)
	}
	// An aggregated API may publish no schema for a kind.
	if err == nil || strings.HasPrefix(err.Error(), "no corresponding type") {
		return nil
	}
	// The error has the wording of the server, so that Explain shortens it and hides values in the same way.
	refusal := metav1.Status{
		Code:    http.StatusUnprocessableEntity,
		Message: "failed to create typed patch object (): " + err.Error(),
	}
	return cluster.Explain(object.ID, object.Annotations, &apierrors.StatusError{ErrStatus: refusal})
}

func (c *Checker) loaderOf(kind schema.GroupVersionKind) loader {
	c.mu.Lock()
	defer c.mu.Unlock()
	if load := c.defined[kind]; load != nil {
		return load
	}
	version := kind.GroupVersion()
	if c.served[version] == nil {
		c.served[version] = sync.OnceValues(func() (managedfields.TypeConverter, error) { return c.fetch(version) })
	}
	return c.served[version]
}

func (c *Checker) fetch(version schema.GroupVersion) (managedfields.TypeConverter, error) {
	paths, err := c.paths()
	published := cmp.Or(paths["apis/"+version.String()], paths["api/"+version.String()])
	if published == nil {
		return nil, err
	}
	text, err := published.Schema("application/json")
	if err != nil {
		return nil, err
	}
	// Most of the document describes URL paths. They are not decoded.
	var document struct {
		Components struct{ Schemas map[string]*spec.Schema }
	}
	if err := json.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	return managedfields.NewTypeConverter(document.Components.Schemas, false)
}

// Define makes Check use the schemas of a CRD that the cluster does not have yet.
func (c *Checker) Define(definition *manifest.Object) {
	var crd struct {
		Spec struct {
			PreserveUnknownFields bool
			Versions              []struct {
				Name   string
				Schema struct{ OpenAPIV3Schema spec.Schema }
			}
		}
	}
	// The error is ignored, because Check reports what is wrong with the CRD itself.
	_ = json.Unmarshal(definition.JSON(), &crd)

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, version := range crd.Spec.Versions {
		kind, root := definition.Defines.WithVersion(version.Name), version.Schema.OpenAPIV3Schema
		c.defined[kind] = sync.OnceValues(func() (managedfields.TypeConverter, error) {
			addObjectFields(&root, true)
			served := map[string]any{"group": kind.Group, "version": kind.Version, "kind": kind.Kind}
			root.AddExtension("x-kubernetes-group-version-kind", []any{served})
			return managedfields.NewTypeConverter(map[string]*spec.Schema{"defined": &root}, crd.Spec.PreserveUnknownFields)
		})
	}
}

// addObjectFields adds apiVersion, kind and metadata to the schema of an object and of each embedded resource, as
// the server does.
func addObjectFields(s *spec.Schema, isObject bool) {
	for name, property := range s.Properties {
		addObjectFields(&property, false)
		s.Properties[name] = property
	}
	if s.Items != nil && s.Items.Schema != nil {
		addObjectFields(s.Items.Schema, false)
	}
	if embedded, _ := s.Extensions.GetBool("x-kubernetes-embedded-resource"); isObject || embedded {
		for _, name := range []string{"apiVersion", "kind", "metadata"} {
			s.SetProperty(name, spec.Schema{})
		}
	}
}
