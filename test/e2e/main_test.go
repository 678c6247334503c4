// Package e2e tests the real binary against a real control plane.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"channeld.io/channeld/internal/render/helm/engine"
	"channeld.io/channeld/internal/testing/testcluster"
)

var soak = flag.Bool("soak", false, "run the long forms of the fault, model, idle and soak tests")

var (
	// shared runs the controller manager. Every test whose objects stay within its own names uses this cluster.
	shared *testcluster.Cluster
	// binary is the channeld that runs commands. daemonBinary runs daemons, and is built with the race detector if the
	// tests are. A daemon covers all code that the commands cover.
	binary, daemonBinary, kubectl string
	sops, helm                    string
)

func TestMain(m *testing.M) {
	engine.ServeIfChild() // The check of the promises renders charts.
	flag.Parse()
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "channeld-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "channeld")
	daemonBinary, err = binary, build("../..", binary)
	info, _ := debug.ReadBuildInfo()
	if err == nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		daemonBinary = binary + "-race"
		err = build("../..", daemonBinary, "-race")
	}
	if err != nil {
		return err
	}
	kubectl, err = testcluster.Binary(ctx, testcluster.Kubectl)
	if err != nil {
		return err
	}
	sops, err = testcluster.SOPS.Path(ctx)
	if err != nil {
		return err
	}
	helm, err = testcluster.Helm.Path(ctx)
	if err != nil {
		return err
	}
	shared, err = testcluster.Start(ctx, testcluster.Options{Controllers: true, Audit: true, AuditWrites: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, shared.Stop()) }()
	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	return nil
}

func build(module, to string, flags ...string) error {
	args := []string{"build", "-tags=kustomize_disable_go_plugin_support", "-ldflags=-w", "-o", to}
	command := exec.Command("go", slices.Concat(args, flags, []string{"./cmd/channeld"})...)
	command.Dir = module
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("building channeld: %w\n%s", err, output)
	}
	return nil
}

// ownClusters limits how many control planes run beside the shared control plane.
var ownClusters = make(chan struct{}, 2)

// ownCluster starts a control plane for a test whose objects would disturb other tests. The test's subtests must
// not call t.Parallel: other tests that wait here can fill all places of -parallel, and then neither those tests
// nor the subtests ever run.
func ownCluster(t *testing.T, options testcluster.Options) *testcluster.Cluster {
	t.Helper()
	ownClusters <- struct{}{}
	t.Cleanup(func() { <-ownClusters })
	options.Audit, options.AuditWrites = true, true
	cluster, err := testcluster.Start(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	return cluster
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
