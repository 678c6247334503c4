package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"channeld.io/channeld/internal/testing/testremote"
)

// schemes times an unchanged sync, which fetches everything, from each kind of server.
func schemes(ctx context.Context, r *rig, dir string, size int, timed timer) {
	t := &outsideTest{ctx: ctx, scratch: r.scratch}
	defer t.end()
	generate(dir+"/addons", size/objectsPerAddon, "one")
	sync := func(name string, args ...string) {
		timed("unchanged `sync` "+name, *runs, 0, append([]string{"sync", "--channel", "bench"}, args...)...)
	}
	timed("", 1, 0, "sync", dir+"/addons", "--channel", "bench")
	sync("of a directory", dir+"/addons")
	sync("with variables", dir+"/addons", "--var", "A=b")
	timed("", 1, 0, "sync", dir+"/addons", "--channel", "bench", "--no-vars")

	repository, ssh := testremote.NewRepository(t, dir), testremote.NewSSHServer(t)
	repository.Commit()
	sync("from git over HTTP", "http://"+testremote.Serve(t, repository.Handler()).Host+"/fleet.git//addons")
	sync("from git over SSH", ssh.URL+repository.Path+"//addons",
		"--ssh-key-file", ssh.KeyFile, "--known-hosts-file", ssh.KnownHostsFile)

	registry, bucket := testremote.NewRegistry(t), testremote.NewBucket(t)
	registry.Push("fleet:main", dir, "addons")
	bucket.Upload(dir+"/addons", "addons/")
	r.env = append(bucket.Env(), "DOCKER_CONFIG="+filepath.Dir(registry.Login))
	sync("from OCI", "oci://"+registry.Host+"/fleet:main")
	sync("from S3", "s3://state/addons/")
}

// outsideTest implements the part of testing.TB that the test servers need.
type outsideTest struct {
	testing.TB
	ctx      context.Context //nolint:containedctx // testing.TB hands one out
	scratch  string
	cleanups []func()
}

func (*outsideTest) Helper()                           {}
func (*outsideTest) Fatal(args ...any)                 { panic(fmt.Sprint(args...)) }
func (*outsideTest) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (*outsideTest) Failed() bool                      { return false }
func (t *outsideTest) Context() context.Context        { return t.ctx }
func (t *outsideTest) TempDir() string                 { return must(os.MkdirTemp(t.scratch, "")) }
func (t *outsideTest) Cleanup(cleanup func())          { t.cleanups = append(t.cleanups, cleanup) }

func (t *outsideTest) end() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
