// Package fetchtest has the helpers that the tests of all Fetchers share.
package fetchtest

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"channeld.io/channeld/internal/source/fetch"
	"channeld.io/channeld/internal/source/fetch/schemes"
	"channeld.io/channeld/internal/testing/testremote"
	"channeld.io/channeld/pkg/address"
)

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Client fetches for one test, with a disk cache of its own in CacheDir.
type Client struct {
	*fetch.Client
	CacheDir string

	t *testing.T
}

// NewClient takes the URL of the source, which may be empty.
func NewClient(t *testing.T, source string, options fetch.Options) Client {
	t.Helper()
	location, err := url.Parse(source)
	Must(t, err)
	client, err := schemes.NewClient(location, options)
	Must(t, err)
	dir := t.TempDir()
	client.Disk = fetch.DiskCache(dir)
	return Client{client, dir, t}
}

// Get fetches a location as a source. known may be nil.
func (c Client) Get(location string, known *fetch.Snapshot) (*fetch.Snapshot, error) {
	c.t.Helper()
	a, err := address.Parse(location)
	Must(c.t, err)
	return c.Fetch(c.t.Context(), fetch.Request{Address: a, Known: known, IsSource: true})
}

// MustGet is like Get, and ends the test if the fetch fails.
func (c Client) MustGet(location string, known *fetch.Snapshot) *fetch.Snapshot {
	c.t.Helper()
	snapshot, err := c.Get(location, known)
	Must(c.t, err)
	return snapshot
}

// WantError checks that an error contains a text, and does not contain the password of the test servers.
func WantError(t *testing.T, err error, text string) {
	t.Helper()
	if got := fmt.Sprint(err); !strings.Contains(got, text) || strings.Contains(got, testremote.Password) {
		t.Errorf("the error is %q, want %q and no password", got, text)
	}
}

// Files holds the content of files by their paths.
type Files map[string]string

// Write writes the files into a directory, and returns that directory.
func (f Files) Write(t *testing.T, dir string) string {
	t.Helper()
	for name, text := range f {
		Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o750))
		Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

// WantFiles checks the regular files of a snapshot, apart from the Ballast.
func WantFiles(t *testing.T, snapshot *fetch.Snapshot, want Files) {
	t.Helper()
	got := Files{}
	for _, entry := range snapshot.Tree.Entries() {
		if entry.Type.IsRegular() && entry.Name != "ballast" {
			got[entry.Name] = string(entry.Data)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// BallastSize is the size of the Ballast in bytes.
const BallastSize = 200_000

// Ballast returns a file that cannot be compressed. A count of bytes then shows whether it was downloaded.
func Ballast() Files {
	data := make([]byte, BallastSize)
	_, _ = rand.Read(data)
	return Files{"ballast": string(data)}
}

// SetEnv sets environment variables of the form NAME=VALUE until the test ends.
func SetEnv(t *testing.T, variables ...string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}
