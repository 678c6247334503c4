// Package source reads a directory, a file or a remote address. It records what each poll has read, can later check
// that none of it has changed, and watches for changes. It parses nothing.
package source

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"channeld.io/channeld/internal/source/fetch"
	"channeld.io/channeld/internal/source/fetch/schemes"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/manifest"
)

// Options say how to reach a source.
type Options struct {
	fetch.Options
	// Timeout, if set, is how long Artifact.Get waits for a fetch. Ready is called when a fetch ends that
	// Artifact.Get has stopped waiting for.
	Timeout time.Duration
	Ready   func()
}

// Location identifies a source, without credentials.
type Location struct {
	// Shown is the path, or the address without a URL's query.
	Shown string
	// Name is the last element of the path or the address.
	Name string
	// Query is a digest of a URL's query, which may hold credentials. It is empty for a path.
	Query string
}

// Source is a place where manifests are published.
type Source struct {
	Location Location
	// address is nil for a path.
	address *address.Address
	remotes *remotes
}

// New checks location, which need not exist yet.
func New(location string, options Options) (*Source, error) {
	s, err := locate(location)
	if err != nil {
		return nil, err
	}
	var web *url.URL
	if s.address != nil && strings.HasPrefix(s.address.URL.Scheme, "http") {
		web = s.address.URL
		if err := fetch.Permitted(web, options.AllowHTTP); err != nil {
			return nil, fmt.Errorf("%s: %w", s.Location.Shown, err)
		}
	}
	if web == nil && options.TokenFile != "" {
		return nil, errors.New("--token-file is sent only to the host of a source that is an http(s) URL")
	}
	client, err := schemes.NewClient(web, options.Options)
	s.remotes = newRemotes(client, options)
	return s, err
}

func locate(location string) (*Source, error) {
	if location == "" || location == "-" {
		return nil, errors.New("the source must be a directory, a file or a URL: it is read twice before any delete")
	}
	// A local file may have a name like git@host:path, so an existing path wins.
	if _, err := os.Lstat(location); err == nil || !address.IsRemote(location) {
		absolute, err := filepath.Abs(location)
		return &Source{Location: Location{Shown: absolute, Name: filepath.Base(absolute)}}, err
	}
	a, err := address.Parse(location)
	if err != nil {
		return nil, fmt.Errorf("the source: %w", err)
	}
	return &Source{address: &a, Location: Location{Shown: a.String(), Name: a.Name(), Query: queryDigest(a.URL)}}, nil
}

// queryDigest returns a short digest of a URL's query. It is long enough to tell ?ref=prod from ?ref=dev, and too
// short to confirm a guessed token.
func queryDigest(location *url.URL) string {
	// url.URL.Query would drop the pairs that are separated by a semicolon.
	separated := url.URL{RawQuery: strings.ReplaceAll(location.RawQuery, ";", "&")}
	return manifest.Hash(separated.Query().Encode())[:6]
}

// Fetch polls the source. It returns an artifact even with an error, because the artifact's Inputs say what to
// watch.
func (s *Source) Fetch(ctx context.Context, mode PollMode) (artifact *Artifact, err error) {
	s.remotes.begin(mode)
	artifact = &Artifact{recorder: newRecorder(), remotes: s.remotes}
	if s.address == nil {
		artifact.Files, artifact.Path = artifact.recorder, path.Join(".", s.Location.Shown)
		return artifact, nil
	}
	request := fetch.Request{Address: *s.address, IsSource: true}
	artifact.Address = *s.address
	artifact.Snapshot, err = s.remotes.fetch(ctx, request)
	artifact.recorder.noteDownload(download{request: request, fixed: request.Pinned()}.of(artifact.Snapshot, err))
	return artifact, err
}
