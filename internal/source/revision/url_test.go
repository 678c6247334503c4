package revision_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/internal/source/fetch"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestAURLWithTheSameETagIsNotSentAgain(t *testing.T) {
	var bodies atomic.Int32
	l := open(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("If-None-Match") != `"1"` {
			bodies.Add(1)
		}
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(configMap))
	}), source.Options{})
	first := load(t, l)
	for range 2 {
		if again := load(t, l); again != first {
			t.Errorf("got the new revision %+v", again)
		}
	}
	if bodies.Load() != 1 {
		t.Errorf("it was sent %d times", bodies.Load())
	}
}

func TestAURLThatGoesBackToAnOlderFileIsSeen(t *testing.T) {
	var requests atomic.Int32
	l := open(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		age := requests.Add(1)
		modified := time.Now().Add(-time.Duration(age) * time.Hour)
		http.ServeContent(w, r, "", modified, strings.NewReader(named(fmt.Sprint("aged-", age))))
	}), source.Options{})
	load(t, l)
	if got := load(t, l).Channel.Addons[0].Objects[0].Name; got != "aged-2" {
		t.Errorf("got %s", got)
	}
}

func TestAManifestAndAnArchiveAreReadWithContentEncodingGzip(t *testing.T) {
	var archive bytes.Buffer
	packer := tar.NewWriter(&archive)
	must(t, packer.AddFS(fstest.MapFS{"a.yaml": {Data: []byte(configMap)}}))
	must(t, packer.Close())
	for name, content := range map[string][]byte{"a.yaml": []byte(configMap), "a.tar.gz": archive.Bytes()} {
		var zipped bytes.Buffer
		zipper := gzip.NewWriter(&zipped)
		_, err := zipper.Write(content)
		must(t, err)
		must(t, zipper.Close())
		l := open(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			fmt.Fprint(w, zipped.String())
		})+"/"+name, source.Options{})
		if got := load(t, l).Channel.Declarations(nil, "default"); len(got) != 1 {
			t.Errorf("%s gives %v", name, got)
		}
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for wait, want := range map[string]struct {
		problem  string
		requests int32
	}{"0": {"", 3}, "600": {"asked not to be tried before", 1}} {
		var requests atomic.Int32
		l := open(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			if requests.Add(1) == 1 {
				w.Header().Set("Retry-After", wait)
				w.WriteHeader(http.StatusTooManyRequests)
			}
			fmt.Fprint(w, configMap)
		}), source.Options{})
		l.Load(t.Context(), source.Poll)
		got := problem(t, l)
		if !strings.Contains(got, want.problem) || (got == "") != (want.problem == "") || requests.Load() != want.requests {
			t.Errorf("Retry-After %s gives %q after %d requests", wait, got, requests.Load())
		}
	}
}

func TestCredentialsGoToTheSourcesHostAlone(t *testing.T) {
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if leaked := r.Header.Get("Authorization") + r.Referer(); leaked != "" {
			t.Errorf("another host got %q", leaked)
		}
		fmt.Fprint(w, configMap)
	})
	var want atomic.Value
	var home string
	home = serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != want.Load():
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/channel":
			fmt.Fprintf(w, `kind: Addons
spec:
  addons:
  - {name: a, manifest: here}
  - {name: b, manifest: 'away?key=x'}
  - {name: c, manifest: %q}
  - {name: d, manifest: %q}`, other, home+"/here")
		case r.URL.Path == "/away":
			http.Redirect(w, r, other, http.StatusFound)
		default:
			fmt.Fprint(w, configMap)
		}
	})
	token := tempFile(t, "")
	byToken := open(t, home+"/channel", source.Options{Options: fetch.Options{TokenFile: token}})
	for _, value := range []string{"first", "rotated"} {
		must(t, os.WriteFile(token, []byte("\uFEFF"+value+"\r\n"), 0o600))
		want.Store("Bearer " + value)
		if got := problem(t, byToken); got != "" {
			t.Error(got)
		}
	}
	byURL := open(t, strings.Replace(home, "//", "//user:hunter2@", 1)+"/channel?token=hunter2", source.Options{})
	got := problem(t, byURL) + fmt.Sprint(byURL.Load(t.Context(), source.Poll).Location)
	if !strings.Contains(got, "401") || strings.Contains(got, "hunter2") {
		t.Error(got)
	}
	want.Store("Basic dXNlcjpodW50ZXIy")
	if got := problem(t, byURL); got != "" {
		t.Error(got)
	}
}

func TestHTTPSIsCheckedAndNeverGivenUp(t *testing.T) {
	plain := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, configMap) })
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/down" {
			http.Redirect(w, r, plain, http.StatusFound)
		}
		fmt.Fprint(w, configMap)
	}))
	defer server.Close()
	trusted := source.Options{
		Options: fetch.Options{
			AllowHTTP: true,
			CAFile:    tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))),
		},
	}
	if got := problem(t, open(t, server.URL, source.Options{})); !strings.Contains(got, "certificate") {
		t.Errorf("an unknown authority gives %q", got)
	}
	if got := problem(t, open(t, server.URL, trusted)); got != "" {
		t.Error(got)
	}
	if got := problem(t, open(t, server.URL+"/down", trusted)); !strings.Contains(got, "redirect from https to http") {
		t.Errorf("a redirect to http gives %q", got)
	}
}

func TestAnEndlessBodyIsRefused(t *testing.T) {
	l := open(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		chunk := bytes.Repeat([]byte("#"), 1<<20)
		for {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	}), source.Options{})
	if got := problem(t, l); !strings.Contains(got, "limit of 32 MiB") {
		t.Error(got)
	}
}

func channelOf(entry string) string {
	return "{kind: Addons, spec: {addons: [{name: a, " + entry + "}]}}"
}

func TestADeleteWaitsUntilNoFileCanBeStale(t *testing.T) {
	const unpinned = "manifest: a.yaml"
	pinned := fmt.Sprintf("%s, manifestHash: %x", unpinned, sha256.Sum256([]byte(configMap)))
	for name, test := range map[string]struct {
		entry, age, control string
		revalidates, waits  bool
	}{
		"a cached file":            {entry: unpinned, age: "120", control: "max-age=300", waits: true},
		"with no stated lifetime":  {entry: unpinned, age: "120", waits: true},
		"a cache that asks anew":   {entry: unpinned, age: "120", control: "max-age=300", revalidates: true},
		"no cache":                 {entry: unpinned, control: "max-age=300"},
		"an immutable file":        {entry: unpinned, age: "120", control: "max-age=300, immutable"},
		"a file that a hash names": {entry: pinned, age: "120", control: "max-age=300"},
	} {
		t.Run(name, func(t *testing.T) {
			l := open(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/channel" {
					fmt.Fprint(w, channelOf(test.entry))
					return
				}
				if !test.revalidates || r.Header.Get("Cache-Control") != "no-cache" {
					w.Header().Set("Age", test.age)
				}
				w.Header().Set("Cache-Control", test.control)
				fmt.Fprint(w, configMap)
			})+"/channel", source.Options{})
			got := load(t, l).Confirm(t.Context())
			saysWhy := got != nil && !got.Until.IsZero() && strings.Contains(got.Reason, "/a.yaml has expired")
			if (got != nil) != test.waits || test.waits && !saysWhy {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestAURLThatChangesOrFailsIsNotConfirmed(t *testing.T) {
	for name, second := range map[string]http.HandlerFunc{
		"changes": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, configMap+"\n") },
		"fails":   http.NotFound,
	} {
		var requests atomic.Int32
		l := open(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) > 1 {
				second(w, r)
				return
			}
			fmt.Fprint(w, configMap)
		}), source.Options{})
		if got := load(t, l).Confirm(t.Context()); got == nil || !got.Changed {
			t.Errorf("one that %s gives %+v", name, got)
		}
	}
}

func TestALoadGoesOnWithoutASlowURLAndResumesWithIt(t *testing.T) {
	answer, ready := make(chan struct{}), make(chan struct{}, 1)
	var requests atomic.Int32
	l := open(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/channel" {
			fmt.Fprint(w, channelOf("manifest: slow.yaml"))
			return
		}
		requests.Add(1)
		select {
		case <-answer:
			fmt.Fprint(w, configMap)
		case <-r.Context().Done():
		}
	})+"/channel", source.Options{Timeout: time.Millisecond, Ready: func() { ready <- struct{}{} }})

	waiting := l.Load(t.Context(), source.Poll)
	must(t, waiting.Err)
	if addon := waiting.Channel.Addons[0]; !addon.Loading {
		t.Fatalf("got %+v", addon)
	}
	if got := waiting.Confirm(t.Context()); got == nil || !strings.Contains(got.Reason, "addon a has been fetched") {
		t.Errorf("while it loads, a delete gets %+v", got)
	}
	if again := l.Load(t.Context(), source.Poll); again != waiting {
		t.Errorf("that it is still slow made the revision %+v", again)
	}

	close(answer)
	select {
	case <-ready:
	case <-time.After(time.Minute):
		t.Fatal("its arrival was not announced")
	}
	resumed := l.Load(t.Context(), source.Resume)
	if addon := resumed.Channel.Addons[0]; addon.Loading || len(addon.Objects) != 1 || requests.Load() != 1 {
		t.Errorf("got %+v after %d requests", addon, requests.Load())
	}
}
