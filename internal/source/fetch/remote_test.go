package fetch

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/internal/testing/testremote"
	"channeld.io/channeld/pkg/address"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type testClient struct {
	*Client
	t *testing.T
}

// newTestClient has a disk cache of its own. source may be empty.
func newTestClient(t *testing.T, source string, options Options) testClient {
	t.Helper()
	location, err := url.Parse(source)
	must(t, err)
	client, err := NewClient(location, options)
	must(t, err)
	client.disk = diskCache(t.TempDir())
	return testClient{client, t}
}

func (c testClient) fetch(location string, known *Snapshot) (*Snapshot, error) {
	c.t.Helper()
	a, err := address.Parse(location)
	must(c.t, err)
	return c.Fetch(c.t.Context(), Request{Address: a, Known: known, IsSource: true})
}

func (c testClient) mustFetch(location string, known *Snapshot) *Snapshot {
	c.t.Helper()
	snapshot, err := c.fetch(location, known)
	must(c.t, err)
	return snapshot
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if got := fmt.Sprint(err); !strings.Contains(got, text) || strings.Contains(got, testremote.Password) {
		t.Errorf("the error is %q, want %q and no password", got, text)
	}
}

type files map[string]string

func (f files) writeTo(t *testing.T, dir string) string {
	t.Helper()
	for name, text := range f {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o750))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func wantFiles(t *testing.T, snapshot *Snapshot, want files) {
	t.Helper()
	got := files{}
	for _, entry := range snapshot.Tree.Entries() {
		if entry.Type.IsRegular() && entry.Name != "ballast" {
			got[entry.Name] = string(entry.Data)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

const ballastSize = 200_000

// ballast is a file that no compression shrinks, so that its download shows.
func ballast() files {
	data := make([]byte, ballastSize)
	_, _ = rand.Read(data)
	return files{"ballast": string(data)}
}

func setEnv(t *testing.T, variables ...string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// origin is a server with a directory published on it.
type origin struct {
	*testremote.Front
	location string
	options  Options
	publish  func()
	// incremental is set if a change leaves out the files that are as they were.
	incremental bool
}

var origins = map[string]func(t *testing.T, dir string) origin{
	"git over HTTP": func(t *testing.T, dir string) origin {
		repository := testremote.NewRepository(t, dir)
		front := testremote.Serve(t, testremote.Guarded(repository.Handler()))
		token := files{"token": "\uFEFF" + testremote.Password + "\r\n"}.writeTo(t, t.TempDir()) + "/token"
		return origin{front, "http://" + front.Host + "/fleet.git?ref=main", Options{TokenFile: token}, func() { repository.Commit() }, true}
	},
	"git over SSH": func(t *testing.T, dir string) origin {
		repository, server := testremote.NewRepository(t, dir), testremote.NewSSHServer(t)
		options := Options{SSHKeyFile: server.KeyFile, KnownHostsFile: server.KnownHostsFile}
		return origin{server.Front, server.URL + repository.Path, options, func() { repository.Commit() }, true}
	},
	"OCI": func(t *testing.T, dir string) origin {
		registry := testremote.NewRegistry(t)
		t.Setenv("DOCKER_CONFIG", filepath.Dir(registry.Login))
		push := func() { registry.Push("fleet:main", filepath.Dir(dir), filepath.Base(dir)) }
		return origin{registry.Front, "oci://" + registry.Host + "/fleet:main", Options{}, push, false}
	},
	"S3": func(t *testing.T, dir string) origin {
		bucket := testremote.NewBucket(t)
		setEnv(t, bucket.Env()...)
		return origin{bucket.Front, "s3://state/fleet/", Options{}, func() { bucket.Upload(dir, "fleet/") }, true}
	},
}

func TestEachSchemeFollowsAChangeAndPollsInOneExchange(t *testing.T) {
	for name, start := range origins {
		t.Run(name, func(t *testing.T) {
			first := files{"a.yaml": "1", "dir/b c+é.yaml": "2"}
			dir := ballast().writeTo(t, first.writeTo(t, t.TempDir()))
			o := start(t, dir)
			o.publish()
			client := newTestClient(t, o.location, o.options)
			known := client.mustFetch(o.location, nil)
			wantFiles(t, known, first)

			requests, connections, sent := o.Requests.Load(), o.Connections.Load(), o.Sent.Load()
			if again := client.mustFetch(o.location, known); again != known {
				t.Error("an unchanged poll has made another snapshot")
			}
			if r, c, s := o.Requests.Load()-requests, o.Connections.Load()-connections, o.Sent.Load()-sent; max(r, c) != 1 || s > ballastSize/10 {
				t.Errorf("an unchanged poll took %d requests, %d connections and %d bytes", r, c, s)
			}

			must(t, os.RemoveAll(filepath.Join(dir, "dir")))
			files{"a.yaml": "3"}.writeTo(t, dir)
			o.publish()
			sent = o.Sent.Load()
			next := client.mustFetch(o.location, known)
			wantFiles(t, next, files{"a.yaml": "3"})
			if s := o.Sent.Load() - sent; next.Revision == known.Revision || o.incremental && s > ballastSize/10 {
				t.Errorf("a change took %d bytes, from revision %s to %s", s, known.Revision, next.Revision)
			}
		})
	}
}

func TestAServerThatIsDownOrHangsIsAnErrorAndNeverAnEmptyTree(t *testing.T) {
	for name, start := range origins {
		t.Run(name, func(t *testing.T) {
			o := start(t, files{"a.yaml": "1"}.writeTo(t, t.TempDir()))
			o.publish()
			client := newTestClient(t, o.location, o.options)
			known := client.mustFetch(o.location, nil)
			a, err := address.Parse(o.location)
			must(t, err)

			for _, state := range []testremote.State{testremote.Down, testremote.Hanging} {
				o.Set(state)
				ctx, stop := context.WithTimeout(t.Context(), 300*time.Millisecond)
				snapshot, err := client.Fetch(ctx, Request{Address: a, Known: known})
				stop()
				wantError(t, err, a.String())
				if snapshot != nil {
					t.Error("there is a snapshot too")
				}
			}
			o.Set(testremote.Up)
			wantFiles(t, client.mustFetch(o.location, known), files{"a.yaml": "1"})
		})
	}
}

func TestCredentialsDoNotFollowARedirectToAnotherServer(t *testing.T) {
	var leaked atomic.Bool
	repository := testremote.NewRepository(t, files{"a.yaml": "1"}.writeTo(t, t.TempDir()))
	repository.Commit()
	other := testremote.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		leaked.Store(leaked.Load() || r.Header.Get("Authorization") != "")
		repository.Handler().ServeHTTP(w, r)
	}))
	own := testremote.Serve(t, testremote.Guarded(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "http://"+other.Host+r.URL.RequestURI(), http.StatusTemporaryRedirect)
	})))
	login := testremote.User + ":" + testremote.Password
	config := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, own.Host, base64.StdEncoding.EncodeToString([]byte(login)))
	t.Setenv("DOCKER_CONFIG", files{"config.json": config}.writeTo(t, t.TempDir()))

	for _, location := range []string{"http://" + login + "@" + own.Host + "/fleet.git", "http://" + login + "@" + own.Host + "/a.yaml", "oci://" + own.Host + "/fleet:main"} {
		before := other.Requests.Load()
		_, err := newTestClient(t, location, Options{}).fetch(location, nil)
		if strings.HasSuffix(location, ".git") {
			must(t, err)
		} else {
			wantError(t, err, "404")
		}
		if leaked.Swap(false) || other.Requests.Load() == before {
			t.Errorf("%s: the other server has seen a credential, or no request", location)
		}
	}
}

func TestWhatIsPinnedIsFetchedOnceAndADamagedCopyAgain(t *testing.T) {
	repository := testremote.NewRepository(t, files{"a.yaml": "1"}.writeTo(t, t.TempDir()))
	front := testremote.Serve(t, repository.Handler())
	location := "http://" + front.Host + "/fleet.git?ref=" + repository.Commit()
	client := newTestClient(t, "", Options{})
	client.mustFetch(location, nil)

	front.Set(testremote.Down)
	wantFiles(t, client.mustFetch(location, nil), files{"a.yaml": "1"})

	stored, err := filepath.Glob(string(client.disk) + "/*")
	must(t, err)
	data, err := os.ReadFile(stored[0])
	must(t, err)
	must(t, os.WriteFile(stored[0], bytes.Replace(data, []byte("a.yaml"), []byte("b.yaml"), 1), 0o600))
	_, err = client.fetch(location, nil)
	wantError(t, err, "fleet.git")
}

func TestArtifactsAreLaidOutAsTheyWerePushed(t *testing.T) {
	registry := testremote.NewRegistry(t)
	dir := files{"a.yaml": "1", "only/b.yaml": "2"}.writeTo(t, t.TempDir())
	client, prefix := newTestClient(t, "", Options{}), "oci://"+registry.Host+"/fleet"
	digest := registry.Push("fleet:several", dir, "a.yaml", "only")

	t.Setenv("DOCKER_CONFIG", t.TempDir())
	_, err := client.fetch(prefix+":several", nil)
	wantError(t, err, "docker login")
	t.Setenv("HELM_REGISTRY_CONFIG", registry.Login)
	_, err = client.fetch(prefix+":none", nil)
	wantError(t, err, "404")

	several := client.mustFetch(prefix+"@"+digest, nil)
	wantFiles(t, several, files{"a.yaml": "1", "only/b.yaml": "2"})
	if "sha256:"+several.Revision != digest {
		t.Errorf("the revision is %s, want %s", several.Revision, digest)
	}
	registry.Push("fleet:file", dir, "a.yaml")
	wantFiles(t, client.mustFetch(prefix+":file", nil), files{"a.yaml": "1"})

	// Flux packs what is in a folder, so a folder in its archive is a part of the tree.
	archive := filepath.Join(t.TempDir(), "artifact.tgz")
	must(t, exec.CommandContext(t.Context(), "tar", "-czf", archive, "-C", dir, "only").Run())
	registry.PushAsFlux("fleet:flux", archive)
	wantFiles(t, client.mustFetch(prefix+":flux", nil), files{"only/b.yaml": "2"})
}

func TestAPrefixThatChangesWhileItIsReadIsNeverAMixture(t *testing.T) {
	bucket, dir := testremote.NewBucket(t), t.TempDir()
	var version, uploadsLeft atomic.Int64
	upload := func() {
		text := fmt.Sprint(version.Add(1))
		bucket.Upload(files{"a.yaml": text, "b.yaml": text}.writeTo(t, dir), "fleet/")
	}
	upload()
	// The Host stays, since it is signed.
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: bucket.Host})
	front := testremote.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "b.yaml") && uploadsLeft.Add(-1) >= 0 {
			upload()
		}
		proxy.ServeHTTP(w, r)
	}))
	setEnv(t, append(bucket.Env(), "AWS_ENDPOINT_URL=http://"+front.Host)...)
	client := newTestClient(t, "", Options{})

	uploadsLeft.Store(1)
	wantFiles(t, client.mustFetch("s3://state/fleet/", nil), files{"a.yaml": "2", "b.yaml": "2"})
	uploadsLeft.Store(100)
	_, err := client.fetch("s3://state/fleet/", nil)
	wantError(t, err, "is an upload under way?")

	for location, want := range map[string]string{"s3://state/fleet": "a prefix ends in /", "s3://state/other/": "nothing under this prefix", "s3://absent/a/": "NoSuchBucket"} {
		_, err := client.fetch(location, nil)
		wantError(t, err, want)
	}
	key := client.mustFetch("s3://state/fleet/a.yaml", nil)
	if again := client.mustFetch("s3://state/fleet/a.yaml", key); again != key {
		t.Error("an unchanged key is downloaded again")
	}
}

func TestAChartIsFoundInItsIndexAndCheckedAgainstIt(t *testing.T) {
	repository := testremote.NewChartRepository(t)
	for _, chart := range []string{"app 1.0.0", "app 1.1.0+b", "app-extra 2.0.0"} {
		name, version, _ := strings.Cut(chart, " ")
		repository.Publish(files{"Chart.yaml": "apiVersion: v2\nname: " + name + "\nversion: " + version}.writeTo(t, t.TempDir()))
	}
	guarded := "http://" + testremote.Serve(t, testremote.Guarded(http.FileServer(http.Dir(repository.Dir)))).Host
	fetch := func(from, name, version string) error {
		a, err := address.Chart(from, name, version)
		must(t, err)
		snapshot, err := newTestClient(t, "", Options{}).Fetch(t.Context(), Request{Address: a})
		if err == nil && !filetree.IsArchive(snapshot.Data) {
			t.Errorf("%s is no archive", a)
		}
		return err
	}
	must(t, fetch(repository.URL+"/", "app", "1.1.0+b"))
	must(t, fetch(repository.URL, "app-extra", "v2.0.0"))
	wantError(t, fetch(repository.URL, "app", "2.0.0"), `its newest is "1.1.0+b"`)
	wantError(t, fetch(repository.URL, "ap", "1.0.0"), "no such chart")

	t.Setenv("HELM_REPOSITORY_CONFIG", filepath.Join(t.TempDir(), "repositories.yaml"))
	wantError(t, fetch(guarded, "app", "1.0.0"), "helm repo add")
	must(t, os.WriteFile(os.Getenv("HELM_REPOSITORY_CONFIG"), fmt.Appendf(nil, "repositories: [{url: %q, username: robot, password: %s}]", guarded, testremote.Password), 0o600))
	must(t, fetch(guarded, "app", "1.0.0"))

	files{"app-1.0.0.tgz": "half"}.writeTo(t, repository.Dir)
	wantError(t, fetch(repository.URL, "app", "1.0.0"), "half published")
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte("apiVersion: v1\nentries:\n  a:\n  - version: 1.0.0\n    urls: [a.tgz]\n  b:\n  - version: 2.0.0\ngenerated: now\n"))
	f.Add([]byte(`{"entries": {"a": [{"version": "1.0.0", "urls": ["a.tgz"]}]}}`))
	f.Fuzz(func(t *testing.T, index []byte) {
		if found, err := findVersion(index, "a", "1.0.0"); err == nil && len(found.URLs) == 0 {
			t.Error("a version has no URL")
		}
	})
}
