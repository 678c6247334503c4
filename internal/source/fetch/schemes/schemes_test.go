package schemes_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"channeld.io/channeld/internal/source/fetch"

	"channeld.io/channeld/internal/source/fetch/fetchtest"
	"channeld.io/channeld/internal/testing/testremote"
	"channeld.io/channeld/pkg/address"
)

// origin is a server with a directory published on it.
type origin struct {
	*testremote.Front
	location string
	options  fetch.Options
	publish  func()
	// incremental is set if a change leaves out the files that are as they were.
	incremental bool
}

var origins = map[string]func(t *testing.T, dir string) origin{
	"git over HTTP": func(t *testing.T, dir string) origin {
		repository := testremote.NewRepository(t, dir)
		front := testremote.Serve(t, testremote.Guarded(repository.Handler()))
		token := fetchtest.Files{"token": "\uFEFF" + testremote.Password + "\r\n"}.Write(t, t.TempDir()) + "/token"
		return origin{
			front,
			"http://" + front.Host + "/fleet.git?ref=main",
			fetch.Options{TokenFile: token},
			func() { repository.Commit() },
			true,
		}
	},
	"git over SSH": func(t *testing.T, dir string) origin {
		repository, server := testremote.NewRepository(t, dir), testremote.NewSSHServer(t)
		options := fetch.Options{SSHKeyFile: server.KeyFile, KnownHostsFile: server.KnownHostsFile}
		return origin{server.Front, server.URL + repository.Path, options, func() { repository.Commit() }, true}
	},
	"OCI": func(t *testing.T, dir string) origin {
		registry := testremote.NewRegistry(t)
		t.Setenv("DOCKER_CONFIG", filepath.Dir(registry.Login))
		push := func() { registry.Push("fleet:main", filepath.Dir(dir), filepath.Base(dir)) }
		return origin{registry.Front, "oci://" + registry.Host + "/fleet:main", fetch.Options{}, push, false}
	},
	"S3": func(t *testing.T, dir string) origin {
		bucket := testremote.NewBucket(t)
		fetchtest.SetEnv(t, bucket.Env()...)
		return origin{bucket.Front, "s3://state/fleet/", fetch.Options{}, func() { bucket.Upload(dir, "fleet/") }, true}
	},
}

func TestEachSchemeFollowsAChangeAndPollsInOneExchange(t *testing.T) {
	for name, start := range origins {
		t.Run(name, func(t *testing.T) {
			first := fetchtest.Files{"a.yaml": "1", "dir/b c+é.yaml": "2"}
			dir := fetchtest.Ballast().Write(t, first.Write(t, t.TempDir()))
			o := start(t, dir)
			o.publish()
			client := fetchtest.NewClient(t, o.location, o.options)
			known := client.MustGet(o.location, nil)
			fetchtest.WantFiles(t, known, first)

			requests, connections, sent := o.Requests.Load(), o.Connections.Load(), o.Sent.Load()
			if again := client.MustGet(o.location, known); again != known {
				t.Error("an unchanged poll has made another snapshot")
			}
			r, c, s := o.Requests.Load()-requests, o.Connections.Load()-connections, o.Sent.Load()-sent
			if max(r, c) != 1 || s > fetchtest.BallastSize/10 {
				t.Errorf("an unchanged poll took %d requests, %d connections and %d bytes", r, c, s)
			}

			fetchtest.Must(t, os.RemoveAll(filepath.Join(dir, "dir")))
			fetchtest.Files{"a.yaml": "3"}.Write(t, dir)
			o.publish()
			sent = o.Sent.Load()
			next := client.MustGet(o.location, known)
			fetchtest.WantFiles(t, next, fetchtest.Files{"a.yaml": "3"})
			if s := o.Sent.Load() - sent; next.Revision == known.Revision || o.incremental && s > fetchtest.BallastSize/10 {
				t.Errorf("a change took %d bytes, from revision %s to %s", s, known.Revision, next.Revision)
			}
		})
	}
}

func TestAServerThatIsDownOrHangsIsAnErrorAndNeverAnEmptyTree(t *testing.T) {
	for name, start := range origins {
		t.Run(name, func(t *testing.T) {
			o := start(t, fetchtest.Files{"a.yaml": "1"}.Write(t, t.TempDir()))
			o.publish()
			client := fetchtest.NewClient(t, o.location, o.options)
			known := client.MustGet(o.location, nil)
			a, err := address.Parse(o.location)
			fetchtest.Must(t, err)

			for _, state := range []testremote.State{testremote.Down, testremote.Hanging} {
				o.Set(state)
				ctx, stop := context.WithTimeout(t.Context(), 300*time.Millisecond)
				snapshot, err := client.Fetch(ctx, fetch.Request{Address: a, Known: known})
				stop()
				fetchtest.WantError(t, err, a.String())
				if snapshot != nil {
					t.Error("there is a snapshot too")
				}
			}
			o.Set(testremote.Up)
			fetchtest.WantFiles(t, client.MustGet(o.location, known), fetchtest.Files{"a.yaml": "1"})
		})
	}
}

func TestCredentialsDoNotFollowARedirectToAnotherServer(t *testing.T) {
	var leaked atomic.Bool
	repository := testremote.NewRepository(t, fetchtest.Files{"a.yaml": "1"}.Write(t, t.TempDir()))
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
	t.Setenv("DOCKER_CONFIG", fetchtest.Files{"config.json": config}.Write(t, t.TempDir()))

	for _, location := range []string{
		"http://" + login + "@" + own.Host + "/fleet.git",
		"http://" + login + "@" + own.Host + "/a.yaml",
		"oci://" + own.Host + "/fleet:main",
	} {
		before := other.Requests.Load()
		_, err := fetchtest.NewClient(t, location, fetch.Options{}).Get(location, nil)
		if strings.HasSuffix(location, ".git") {
			fetchtest.Must(t, err)
		} else {
			fetchtest.WantError(t, err, "404")
		}
		if leaked.Swap(false) || other.Requests.Load() == before {
			t.Errorf("%s: the other server has seen a credential, or no request", location)
		}
	}
}

func TestWhatIsPinnedIsFetchedOnceAndADamagedCopyAgain(t *testing.T) {
	repository := testremote.NewRepository(t, fetchtest.Files{"a.yaml": "1"}.Write(t, t.TempDir()))
	front := testremote.Serve(t, repository.Handler())
	location := "http://" + front.Host + "/fleet.git?ref=" + repository.Commit()
	client := fetchtest.NewClient(t, "", fetch.Options{})
	client.MustGet(location, nil)

	front.Set(testremote.Down)
	fetchtest.WantFiles(t, client.MustGet(location, nil), fetchtest.Files{"a.yaml": "1"})

	stored, err := filepath.Glob(client.CacheDir + "/*")
	fetchtest.Must(t, err)
	data, err := os.ReadFile(stored[0])
	fetchtest.Must(t, err)
	fetchtest.Must(t, os.WriteFile(stored[0], bytes.Replace(data, []byte("a.yaml"), []byte("b.yaml"), 1), 0o600))
	_, err = client.Get(location, nil)
	fetchtest.WantError(t, err, "fleet.git")
}
