package fetch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"

	"golang.org/x/sync/singleflight"
	"helm.sh/helm/v4/pkg/helmpath"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/pkg/address"
)

// chartFetcher gets a chart's archive from a repository with an index.yaml.
type chartFetcher struct {
	client *Client
	// indexes lets the charts of one repository share a download.
	indexes singleflight.Group
}

// chartVersion is an entry of an index.
type chartVersion struct {
	Version string   `json:"version"`
	URLs    []string `json:"urls"`
	Digest  string   `json:"digest"`
}

func (f *chartFetcher) Fetch(ctx context.Context, request Request) (*Snapshot, error) {
	location := request.URL.JoinPath("index.yaml")
	location.User = cmp.Or(location.User, helmLogin(request.URL))
	index, err, _ := f.indexes.Do(location.String(), func() (any, error) { return f.file(ctx, location) })
	if err != nil {
		return nil, advised(fmt.Errorf("its index.yaml: %w", err), "check the URL of the repository, and give helm repo add its password if it has one")
	}
	version, err := findVersion(index.(*Snapshot).Data, request.Chart, request.Ref)
	if err != nil {
		return nil, err
	}

	archive, err := location.Parse(version.URLs[0])
	if err != nil {
		return nil, errors.New("the index gives no valid URL for it")
	}
	if sameServer(archive, location) {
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

func (f *chartFetcher) file(ctx context.Context, location *url.URL) (*Snapshot, error) {
	a, err := address.File(location)
	if err != nil {
		return nil, err
	}
	snapshot, err := f.client.fetchers[a.Kind].Fetch(ctx, Request{Address: a})
	return snapshot, withoutURL(err)
}

// helmLogin returns the user and password that helm repo add has saved for a repository, or nil.
func helmLogin(repository *url.URL) *url.Userinfo {
	var saved struct {
		Repositories []struct{ URL, Username, Password string }
	}
	// Most machines have no such file, and Helm reports one that is damaged.
	text, _ := os.ReadFile(cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml")))
	_ = yaml.Unmarshal(text, &saved)
	for _, entry := range saved.Repositories {
		if entry.Username != "" && strings.TrimSuffix(entry.URL, "/") == repository.String() {
			return url.UserPassword(entry.Username, entry.Password)
		}
	}
	return nil
}

func findVersion(index []byte, chart, version string) (chartVersion, error) {
	var parsed struct {
		Entries map[string][]chartVersion `json:"entries"`
	}
	if yaml.Unmarshal(sectionOf(index, chart), &parsed) != nil || parsed.Entries == nil {
		return chartVersion{}, errors.New("its index.yaml is none that Helm has written: check the URL of the repository")
	}
	versions := parsed.Entries[chart]
	for _, candidate := range versions {
		if strings.TrimPrefix(candidate.Version, "v") == strings.TrimPrefix(version, "v") && len(candidate.URLs) > 0 {
			return candidate, nil
		}
	}
	if len(versions) == 0 {
		return chartVersion{}, errors.New("the repository has no such chart")
	}
	return chartVersion{}, fmt.Errorf("the repository has no such version: its newest is %.64q", versions[0].Version)
}

// nextSection begins the next chart of an index, or whatever follows the last.
var nextSection = regexp.MustCompile(`^(  )?[^\s#-]`)

// sectionOf cuts an index down to one chart, if it is laid out as Helm does it. To parse
// all of a large one would take seconds, and hundreds of megabytes.
func sectionOf(index []byte, chart string) []byte {
	heading := "\n  " + chart + ":\n"
	_, rest, found := bytes.Cut(index, []byte(heading))
	if !found {
		return index
	}
	section := []byte("entries:" + heading)
	for line := range bytes.Lines(rest) {
		if nextSection.Match(line[:min(len(line), 3)]) {
			break
		}
		section = append(section, line...)
	}
	return section
}
