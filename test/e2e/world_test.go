package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/report/status"
	"channeld.io/channeld/internal/testing/testcluster"
)

// awaitTimeout is how long a test waits for a condition. It is long because the machine may be loaded.
const awaitTimeout = 2 * time.Minute

var worlds atomic.Int64

// world is one test's channel, with its source, its namespaces and its user. They all have the world's name. $NS
// stands for that name in every text that a test passes to the world. Its methods are the steps that most tests
// take. Any other helper is a function that takes the world as its first argument.
type world struct {
	t          testing.TB
	cluster    *testcluster.Cluster
	admin      *live.Connection
	name       string
	dir        string
	cache      string
	kubeconfig string
	env        []string
	// user is the configuration of the world's user, as whom a proxy logs in.
	user    *rest.Config
	auditor *auditor
}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return worldIn(t, shared)
}

func newWorldAlone(t *testing.T, options testcluster.Options) *world {
	t.Helper()
	t.Parallel()
	return worldIn(t, ownCluster(t, options))
}

func worldIn(t testing.TB, cluster *testcluster.Cluster) *world {
	t.Helper()
	w := &world{t: t, cluster: cluster, name: fmt.Sprintf("w%d", worlds.Add(1))}
	w.dir = filepath.Join(t.TempDir(), w.name)
	w.cache = t.TempDir()
	must(t, os.Mkdir(w.dir, 0o750))
	var err error
	w.admin, err = live.Connect(cluster.Config)
	must(t, err)
	w.user, w.kubeconfig, err = cluster.AddUser(w.name, "system:masters")
	must(t, err)
	w.auditor = audit(w)
	w.apply("test", namespace("$NS"), namespace("$NS-state"))
	return w
}

func (w *world) expand(text string) string { return strings.ReplaceAll(text, "$NS", w.name) }

// write replaces a file of the source with some YAML documents, atomically.
func (w *world) write(file string, documents ...string) {
	w.t.Helper()
	text := w.expand(strings.Join(documents, "\n---\n"))
	w.auditor.Edit(func() { writeFile(w.t, filepath.Join(w.dir, file), text) })
}

func writeFile(t testing.TB, file, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(file), 0o750))
	hidden := filepath.Join(filepath.Dir(file), ".new")
	must(t, os.WriteFile(hidden, []byte(text), 0o600))
	must(t, os.Rename(hidden, file))
}

func (w *world) remove(files ...string) {
	w.t.Helper()
	for _, file := range files {
		w.auditor.Edit(func() { must(w.t, os.RemoveAll(filepath.Join(w.dir, file))) })
	}
}

func newCommand(w *world, program string, args ...string) *exec.Cmd {
	args = slices.Concat([]string{"--state-namespace", "$NS-state", "-n", "$NS"}, args)
	for i := range args {
		args[i] = w.expand(args[i])
	}
	command := exec.Command(program, args...)
	own := []string{
		"KUBECONFIG=" + w.kubeconfig,
		"GORACE=halt_on_error=1 atexit_sleep_ms=0",
		"AWS_EC2_METADATA_DISABLED=true",
		"XDG_CACHE_HOME=" + w.cache,
	}
	command.Env = slices.Concat(os.Environ(), own, w.env)
	return command
}

// output is what a command printed.
type output struct {
	w            *world
	code         int
	stdout, text string
}

func runToEnd(w *world, command *exec.Cmd) output {
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	ended := w.auditor.noteStart(command, w.dir)
	err := command.Run()
	ended(stdout.String())
	if command.ProcessState == nil {
		w.t.Error(err)
		return output{w: w, code: -1}
	}
	result := output{w, command.ProcessState.ExitCode(), stdout.String(), stdout.String() + stderr.String()}
	if command.Path != kubectl && command.Path != helm {
		result.keepsSecrets()
	}
	return result
}

// marked is the value that tests put into Secrets. No output may contain it, in plain text or in base64.
const marked, markedBase64 = "s3cr3t-marked", "czNjcjN0LW1hcmtl"

func (o output) keepsSecrets() {
	o.w.t.Helper()
	if strings.Contains(o.text, marked) || strings.Contains(o.text, markedBase64) {
		o.w.t.Errorf("a Secret's value has leaked:\n%s", o.text)
	}
}

func (w *world) try(args ...string) output { return runToEnd(w, newCommand(w, binary, args...)) }

// channeld runs a command, and fails the test unless the command exits with code.
func (w *world) channeld(code int, args ...string) output {
	w.t.Helper()
	return w.try(args...).exits(code)
}

func (w *world) sync(code int, args ...string) output {
	w.t.Helper()
	return w.channeld(code, append([]string{"sync", w.dir}, args...)...)
}

func (o output) exits(code int) output {
	o.w.t.Helper()
	if o.code != code {
		o.w.t.Fatalf("exit code %d, want %d:\n%s", o.code, code, o.text)
	}
	return o
}

func (o output) has(texts ...string) output {
	o.w.t.Helper()
	for _, text := range texts {
		if !strings.Contains(o.text, o.w.expand(text)) {
			o.w.t.Fatalf("the output lacks %q:\n%s", o.w.expand(text), o.text)
		}
	}
	return o
}

func (o output) lacks(texts ...string) output {
	o.w.t.Helper()
	for _, text := range texts {
		if strings.Contains(o.text, o.w.expand(text)) {
			o.w.t.Fatalf("the output has %q:\n%s", o.w.expand(text), o.text)
		}
	}
	return o
}

func (w *world) eventually(what string, condition func() bool) {
	w.t.Helper()
	pace := wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.5, Cap: 400 * time.Millisecond, Steps: 100}
	ctx, cancel := context.WithTimeout(w.t.Context(), awaitTimeout)
	defer cancel()
	if pace.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) { return condition(), nil }) != nil {
		w.t.Fatalf("never came true: %s", w.expand(what))
	}
}

func (w *world) status() (s status.Status) {
	w.t.Helper()
	must(w.t, json.Unmarshal([]byte(w.channeld(0, "status", "-o", "json").stdout), &s))
	return s
}

// awaitStatus waits until the status has all the texts.
func (w *world) awaitStatus(texts ...string) {
	w.t.Helper()
	var last output
	defer func() {
		if w.t.Failed() {
			w.t.Log(last.text)
		}
	}()
	w.eventually(fmt.Sprintf("the status has %q", texts), func() bool {
		last = w.try("status")
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(last.text, w.expand(text)) })
	})
}

// requests returns the requests that the world's user makes while action runs, except watches and requests for the
// Lease.
func (w *world) requests(action func()) (reads, writes []string) {
	w.t.Helper()
	since := time.Now()
	action()
	all, err := w.cluster.Requests(w.name, since)
	must(w.t, err)
	for _, request := range slices.DeleteFunc(all, testcluster.Request.Upkeep) {
		if line := request.Verb + " " + request.URI; request.Writes() {
			writes = append(writes, line)
		} else {
			reads = append(reads, line)
		}
	}
	return reads, writes
}

func (w *world) writesNothing(action func()) {
	w.t.Helper()
	if _, writes := w.requests(action); len(writes) > 0 {
		w.t.Fatalf("want no writes, got:\n%s", strings.Join(writes, "\n"))
	}
}

// proxied sends the world's commands through a proxy from now on.
func (w *world) proxied() *testcluster.Proxy {
	w.t.Helper()
	proxy, err := testcluster.NewProxy(w.user, filepath.Join(w.t.TempDir(), "kubeconfig"), w.auditor.Disturb)
	must(w.t, err)
	w.t.Cleanup(proxy.Close)
	w.kubeconfig = proxy.Kubeconfig
	return proxy
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// awaitRenewals waits until the daemon has renewed its Lease count times, which it does every 1.5 s. Tests use it
// to let time pass at the daemon's pace.
func awaitRenewals(w *world, count int) {
	w.t.Helper()
	for range count {
		last := w.field(leaseRef, ".spec.renewTime")
		w.eventually("the Lease is renewed", func() bool { return w.field(leaseRef, ".spec.renewTime") != last })
	}
}

// awaitRevision waits until all addons are ready at a revision. An empty revision matches any revision.
func awaitRevision(w *world, revision string, args ...string) {
	w.t.Helper()
	if revision != "" {
		args = append(args, "--revision", revision)
	}
	w.channeld(0, append([]string{"status", "--wait"}, args...)...)
}
