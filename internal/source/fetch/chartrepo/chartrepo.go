// Package chartrepo fetches the archive of a chart from a Helm repository that has an index.yaml.
package chartrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"channeld.io/channeld/internal/source/fetch"

	"golang.org/x/sync/singleflight"
	"helm.sh/helm/v4/pkg/helmpath"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/pkg/address"
)

// Fetcher finds a chart in the index of its repository, and checks the archive against the index.
type Fetcher struct {
	files fetch.Fetchers
	// indexes lets concurrent fetches from one repository share the download of its index.
	indexes singleflight.Group
}

// New returns a Fetcher that downloads indexes and archives with the given Fetchers for single files.
func New(files fetch.Fetchers) *Fetcher { return &Fetcher{files: files} }

// Fetch implements fetch.Fetcher.
func (f *Fetcher) Fetch(ctx context.Context, request fetch.Request) (*fetch.Snapshot, error) {
	location := request.URL.JoinPath("index.yaml")
	location.User = cmp.Or(location.User, helmLogin(request.URL))
	index, err, _ := f.indexes.Do(location.String(), func() (any, error) { return f.file(ctx, location) })
	if err != nil {
		const advice = "check the URL of the repository, and give helm repo add its password if it has one"
		return nil, fetch.WithAdvice(fmt.Errorf("its index.yaml: %w", err), advice)
	}
	version, err := findVersion(index.(*fetch.Snapshot).Data, request.Chart, request.Ref)
	if err != nil {
		return nil, err
	}

	archive, err := location.Parse(version.URLs[0])
	if err != nil {
		return nil, errors.New("the index gives no valid URL for it")
	}
	if fetch.SameServer(archive, location) {
		archive.User = location.User
	}
	snapshot, err := f.file(ctx, archive)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", address.Redact(archive), err)
	case version.Digest != "" && strings.TrimPrefix(version.Digest, "sha256:") != snapshot.Revision:
		return nil, errors.New("the archive has not the digest that the index gives: is the repository half published?")
	}
	return snapshot, nil
}

func (f *Fetcher) file(ctx context.Context, location *url.URL) (*fetch.Snapshot, error) {
	a, err := address.File(location)
	if err != nil {
		return nil, err
	}
	snapshot, err := f.files[a.Kind].Fetch(ctx, fetch.Request{Address: a})
	return snapshot, fetch.WithoutURL(err)
}

// helmLogin returns the user and password that helm repo add has saved for a repository, or nil.
func helmLogin(repository *url.URL) *url.Userinfo {
	var saved struct {
		Repositories []struct{ URL, Username, Password string }
	}
	// Errors are ignored. Most machines have no such file, and Helm itself reports a damaged file.
	text, _ := os.ReadFile(cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml")))
	_ = yaml.Unmarshal(text, &saved)
	for _, entry := range saved.Repositories {
		if entry.Username != "" && strings.TrimSuffix(entry.URL, "/") == repository.String() {
			return url.UserPassword(entry.Username, entry.Password)
		}
	}
	return nil
}
