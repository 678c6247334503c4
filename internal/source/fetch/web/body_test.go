package web_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"net/http"
	"net/http/httptest"
	"testing"

	"channeld.io/channeld/internal/source/fetch"
	"channeld.io/channeld/internal/source/fetch/fetchtest"

	"channeld.io/channeld/pkg/manifest"
)

func gzipped(t *testing.T, data []byte) []byte {
	t.Helper()
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	_, err := writer.Write(data)
	fetchtest.Must(t, err)
	fetchtest.Must(t, writer.Close())
	return zipped.Bytes()
}

func TestAnEncodedReplyYieldsTheFileThatWasPublished(t *testing.T) {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	fetchtest.Must(t, writer.WriteHeader(&tar.Header{Name: "a.yaml"}))
	fetchtest.Must(t, writer.Close())
	archive := gzipped(t, packed.Bytes())
	text := []byte("kind: ConfigMap")
	zippedText := gzipped(t, text)

	for name, test := range map[string]struct {
		encoding string
		body     []byte
		want     []byte // nil for an error
	}{
		"an archive":                      {"", archive, archive},
		"an archive declared as encoded":  {"gzip", archive, archive},
		"an archive that is zipped again": {"gzip", gzipped(t, archive), archive},
		"a manifest":                      {"gzip", zippedText, text},
		"the encoding's older name":       {"x-gzip", zippedText, text},
		"half a manifest":                 {"gzip", zippedText[:len(zippedText)-4], nil},
		"a body that is not as declared":  {"gzip", text, nil},
		"a manifest past the limit":       {"gzip", gzipped(t, make([]byte, manifest.MaxFileSize+1)), nil},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Encoding", test.encoding)
				_, _ = w.Write(test.body) // the client reports what it lacks
			}))
			defer server.Close()
			var got []byte
			snapshot, err := fetchtest.NewClient(t, "", fetch.Options{}).Get(server.URL+"/addons", nil)
			if err == nil {
				got = snapshot.Data
			}
			if (err != nil) != (test.want == nil) || !bytes.Equal(got, test.want) {
				t.Errorf("got %.80q and error %v, want %.80q", got, err, test.want)
			}
		})
	}
}
