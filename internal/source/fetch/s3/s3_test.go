package s3_test

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"channeld.io/channeld/internal/source/fetch"

	"channeld.io/channeld/internal/source/fetch/fetchtest"
	"channeld.io/channeld/internal/testing/testremote"
)

func TestAPrefixThatChangesWhileItIsReadIsNeverAMixture(t *testing.T) {
	bucket, dir := testremote.NewBucket(t), t.TempDir()
	var version, uploadsLeft atomic.Int64
	upload := func() {
		text := fmt.Sprint(version.Add(1))
		bucket.Upload(fetchtest.Files{"a.yaml": text, "b.yaml": text}.Write(t, dir), "fleet/")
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
	fetchtest.SetEnv(t, append(bucket.Env(), "AWS_ENDPOINT_URL=http://"+front.Host)...)
	client := fetchtest.NewClient(t, "", fetch.Options{})

	uploadsLeft.Store(1)
	fetchtest.WantFiles(t, client.MustGet("s3://state/fleet/", nil), fetchtest.Files{"a.yaml": "2", "b.yaml": "2"})
	uploadsLeft.Store(100)
	_, err := client.Get("s3://state/fleet/", nil)
	fetchtest.WantError(t, err, "is an upload under way?")

	for location, want := range map[string]string{
		"s3://state/fleet":  "a prefix ends in /",
		"s3://state/other/": "nothing under this prefix",
		"s3://absent/a/":    "NoSuchBucket",
	} {
		_, err := client.Get(location, nil)
		fetchtest.WantError(t, err, want)
	}
	key := client.MustGet("s3://state/fleet/a.yaml", nil)
	if again := client.MustGet("s3://state/fleet/a.yaml", key); again != key {
		t.Error("an unchanged key is downloaded again")
	}
}
