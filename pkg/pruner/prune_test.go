//go:build !nocluster

package pruner_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/testing/testcluster"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

var plane *testcluster.Cluster

func TestMain(m *testing.M) {
	var err error
	plane, err = testcluster.Start(context.Background(), testcluster.Options{})
	if err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	if err := plane.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

// fill makes a namespace with ConfigMaps labelled app=web, and each with its name.
func fill(namespace string, names ...string) {
	ctx, core := context.Background(), typed.NewForConfigOrDie(plane.Config)
	_, err := core.Namespaces().Create(ctx, &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
	}, metav1.CreateOptions{})
	errs := parallel.Map(names, parallel.Requests, func(name string) error {
		meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "web", "name": name}}
		_, err := core.ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{})
		return err
	})
	if err := errors.Join(append(errs, err)...); err != nil {
		log.Fatal(err)
	}
}

func exampleCluster() *rest.Config {
	fill("example", "current", "obsolete")
	return plane.Config
}

// spy notes requests, and lets a test act before each.
type spy struct {
	next   http.RoundTripper
	before func(*http.Request) error

	mu    sync.Mutex
	lines []string
}

func (s *spy) RoundTrip(r *http.Request) (*http.Response, error) {
	line := r.Method + " " + r.URL.RequestURI()
	if r.GetBody != nil {
		body, _ := r.GetBody()
		text, _ := io.ReadAll(body)
		line += " " + string(text)
	}
	s.mu.Lock()
	s.lines = append(s.lines, line)
	s.mu.Unlock()
	if s.before != nil {
		if err := s.before(r); err != nil {
			return nil, err
		}
	}
	return s.next.RoundTrip(r)
}

func (s *spy) count(text string) int { return strings.Count(strings.Join(s.lines, "\n"), text) }

func (s *spy) prune(t *testing.T, declared string, spec *pruner.PruneSpec, options pruner.Options) (string, error) {
	t.Helper()
	config := rest.CopyConfig(plane.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { s.next = next; return s })
	client := &cluster.Client{
		Dynamic: dynamic.NewForConfigOrDie(config), Discovery: discovery.NewDiscoveryClientForConfigOrDie(config),
	}
	objects, err := manifest.Parse("a.yaml", []byte(declared))
	if err != nil {
		t.Fatal(err)
	}
	verdicts, err := pruner.Prune(t.Context(), client, objects, spec, options)
	var lines []string
	for _, v := range verdicts {
		lines = append(lines, string(v.Decision)+" "+v.Name)
	}
	return strings.Join(lines, ", "), err
}

func specFor(namespace string, more ...pruner.KindSpec) *pruner.PruneSpec {
	return &pruner.PruneSpec{
		Kinds: append(more, pruner.KindSpec{Kind: "ConfigMap", Namespaces: []string{namespace}, LabelSelector: "app=web"}),
	}
}

func TestANilOrBadSpecDeletesNothing(t *testing.T) {
	fill("bad", "a")
	var s spy
	if got, err := s.prune(t, "", nil, pruner.Options{}); got != "" || err != nil {
		t.Errorf("a nil spec gives %q, %v", got, err)
	}
	for _, bad := range []pruner.KindSpec{
		{Kind: "Secret", LabelSelector: "a in"},
		{Kind: "Secret", LabelSelector: "a=b", FieldSelector: "nonsense"},
		{Kind: "Secret", LabelSelector: "a=b", FieldSelector: "unknown=field"},
		{Kind: "Secret", LabelSelector: " "},
		{Kind: "Secret", LabelSelector: "a=b", Namespaces: []string{""}},
	} {
		if _, err := s.prune(t, "", specFor("bad", bad), pruner.Options{}); !errors.Is(err, pruner.ErrBadSpec) {
			t.Errorf("%+v gives %v", bad, err)
		}
	}
	got, err := s.prune(t, "", specFor("bad"), pruner.Options{DryRun: true})
	if got != "deletable a" || err != nil || s.count("DELETE") > 0 {
		t.Errorf("got %q, %v, after %q", got, err, s.lines)
	}
}

func TestDeletesCarryPreconditionsAndGoOnAfterAFailure(t *testing.T) {
	fill("mixed", "declared", "fails", "fine", "refused", "terminating", "vanishes")
	configMaps := typed.NewForConfigOrDie(plane.Config).ConfigMaps("mixed")
	addFinalizer := []byte(`{"metadata":{"finalizers":["a.io/b"]}}`)
	_, err := configMaps.Patch(t.Context(), "terminating", types.MergePatchType, addFinalizer, metav1.PatchOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if err := configMaps.Delete(t.Context(), "terminating", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	s := spy{before: func(r *http.Request) error {
		name := r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]
		switch name {
		case "fails", "refused":
			return errors.New("no luck with " + name)
		case "vanishes":
			return configMaps.Delete(r.Context(), name, metav1.DeleteOptions{})
		}
		return nil
	}}
	const declared = "{apiVersion: v1, kind: ConfigMap, metadata: {name: declared}}"
	got, err := s.prune(t, declared, specFor("mixed"), pruner.Options{Namespace: "mixed"})
	if want := "failed fails, deleted fine, failed refused, terminating terminating, deleted vanishes"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if err == nil || strings.Count(err.Error(), "no luck") != 2 {
		t.Errorf("the error is %v", err)
	}
	for _, text := range []string{
		"DELETE", `"preconditions":{"uid":"`, `"resourceVersion":"`, `"propagationPolicy":"Background"`,
	} {
		if s.count(text) != 4 {
			t.Errorf("%s is in %d requests, want 4: %q", text, s.count(text), s.lines)
		}
	}
}

func TestListsArePagedAndSharedBetweenEntries(t *testing.T) {
	var names []string
	spec := &pruner.PruneSpec{}
	for i := range 510 {
		names = append(names, fmt.Sprint("c", i))
		if i > 0 {
			spec.Kinds = append(spec.Kinds, pruner.KindSpec{
				Kind: "ConfigMap", Namespaces: []string{"paged"}, LabelSelector: "app=web,name=" + names[i],
			})
		}
	}
	fill("paged", names...)
	var s spy
	got, err := s.prune(t, "", spec, pruner.Options{DryRun: true})
	readTwoPages := s.count("/configmaps?") == 2 && s.count("continue=") == 1
	if err != nil || strings.Count(got, "deletable") != 509 || strings.Contains(got, "c0") || !readTwoPages {
		t.Errorf("got %d verdicts, %v, after %q", strings.Count(got, "deletable"), err, s.lines)
	}
}

func TestAGuardThatCannotTellSaysNo(t *testing.T) {
	fill("blind", "a")
	s := spy{before: func(r *http.Request) error {
		if strings.HasSuffix(r.URL.Path, "/pods") {
			return errors.New("no answer")
		}
		return nil
	}}
	if got, err := s.prune(t, "", specFor("blind"), pruner.Options{}); got != "held a" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
