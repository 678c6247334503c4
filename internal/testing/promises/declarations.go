package promises

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/api/meta"

	"channeld.io/channeld/internal/render/helm"
	"channeld.io/channeld/pkg/channel"
)

// asksTheCluster matches a template whose objects may depend on the cluster or on earlier revisions.
var asksTheCluster = regexp.MustCompile(`\blookup\b|\.Capabilities|\.Release\.(Is|Revision)`)

// declarations loads a snapshot with no cluster, no key and no network. An addon that needs one of
// these does not load, so its objects are missing from the result and no rule takes them for declared.
// Charts are rendered in a child process, so the test's main function must call engine.ServeIfChild.
func (s *source) declarations(files fstest.MapFS) map[Object]Declaration {
	location, isLocal := strings.CutPrefix(s.location, "/")
	if !isLocal {
		return nil
	}
	options := channel.Options{
		Cache:             &s.cache,
		RenderChart:       (&helm.Renderer{}).Render,
		Namespace:         func(context.Context, string) (string, error) { return s.namespace, nil },
		KubernetesVersion: func(context.Context) (string, error) { return "", errors.New("there is no cluster") },
	}
	for _, file := range files {
		if asksTheCluster.Match(file.Data) {
			options.RenderChart, options.Cache = nil, nil
		}
	}
	loaded, err := channel.Load(context.Background(), files, strings.TrimSuffix(location, "/"), options)
	if err != nil {
		return nil
	}
	declared := map[Object]Declaration{}
	for _, d := range loaded.Declarations(nil, s.namespace) {
		if d.Skip == "" {
			resource, _ := meta.UnsafeGuessKindToResource(d.GroupKind().WithVersion(""))
			object := Object{resource.Group, resource.Resource, d.Namespace, d.Name}
			declared[object] = Declaration{d.Addon.Label, d.Hook != nil, d.Annotations[deletePolicyAnnotation]}
		}
	}
	return declared
}
