// Package source turns a directory, a file or a URL into snapshots that are
// each all of one revision, and knows when to look again.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"channeld.io/channeld/pkg/channel"
)

// ErrEmpty is for a source that declares nothing.
var ErrEmpty = errors.New("the source holds no objects: manifests end in .yaml, .yml or .json")

// Options say how to reach a source.
type Options struct {
	// AllowHTTP permits plain HTTP to other hosts than this one.
	AllowHTTP bool
	// TokenFile holds a bearer token for the source's own host.
	TokenFile string
	// CAFile holds certificates to trust besides the system's.
	CAFile string
	// KubernetesVersion is passed on to the loader.
	KubernetesVersion func(context.Context) (string, error)
}

// Snapshot is the outcome of one look at the source.
type Snapshot struct {
	// Channel is what the source holds or, if Err is set, what it last held.
	// It is nil if the source has never been readable.
	Channel *channel.Channel
	// Revision is git-sync's commit, else a digest of the content.
	Revision string
	Err      error
	// Unfinished names a file that some process still has open for writing.
	Unfinished string
	// Found is set once there has been something at the location, be it broken.
	Found bool

	seen *witness
}

// Agrees reports whether two looks found the same.
func (s *Snapshot) Agrees(other *Snapshot) bool {
	return other != nil && s.digest() == other.digest() && fmt.Sprint(s.Err) == fmt.Sprint(other.Err)
}

func (s *Snapshot) digest() string {
	if s.Channel == nil {
		return ""
	}
	return s.Channel.Digest
}

// Source is a place where manifests are published. It is safe for concurrent use.
type Source struct {
	path    string   // absolute, with links unresolved; or
	url     *url.URL // with its credentials
	fetcher *fetcher
	options channel.Options

	reading sync.Mutex
	latest  atomic.Pointer[Snapshot]
	changed chan struct{}
}

// New checks location, which need not exist yet.
func New(location string, options Options) (*Source, error) {
	s := &Source{changed: make(chan struct{}, 1)}
	var err error
	switch {
	case location == "" || location == "-":
		return nil, errors.New("the source must be a directory, a file or a URL: it is read twice before any delete")
	case strings.Contains(location, "://"):
		if s.url, err = url.Parse(location); err != nil {
			return nil, errors.New("the source is not a valid URL: percent-encode any special characters in its credentials")
		}
		if err := permitted(s.url, options.AllowHTTP); err != nil {
			return nil, fmt.Errorf("%s: %w", channel.Redact(s.url), err)
		}
	case options.TokenFile != "":
		return nil, errors.New("--token-file is sent only to the host of a source that is a URL")
	default:
		if s.path, err = filepath.Abs(location); err != nil {
			return nil, err
		}
	}
	if s.fetcher, err = newFetcher(s.url, options); err != nil {
		return nil, err
	}
	s.options = channel.Options{KubernetesVersion: options.KubernetesVersion, Fetch: s.fetcher.fetch, Cache: &channel.Cache{}}
	return s, nil
}

// Location identifies the source, without credentials.
func (s *Source) Location() string {
	if s.url != nil {
		return channel.Redact(s.url)
	}
	return s.path
}

// Name returns the last element of the location.
func (s *Source) Name() string {
	if s.url != nil {
		return channel.URLName(s.url)
	}
	return filepath.Base(s.path)
}

// Latest returns what the last Read did, or nil before the first.
func (s *Source) Latest() *Snapshot { return s.latest.Load() }

// Changed receives when a Read has found something new.
func (s *Source) Changed() <-chan struct{} { return s.changed }

// Read takes a fresh look at the source.
func (s *Source) Read(ctx context.Context) *Snapshot {
	s.reading.Lock()
	defer s.reading.Unlock()
	s.fetcher.begin()
	var snapshot *Snapshot
	if s.url != nil {
		snapshot = s.readURL(ctx)
	} else {
		snapshot = s.readLocal(ctx)
	}
	previous := s.latest.Load()
	snapshot.Found = snapshot.Found || previous != nil && previous.Found
	if snapshot.Err == nil {
		snapshot.Revision = cmp.Or(snapshot.Revision, snapshot.Channel.Digest[:12])
	} else if snapshot.Revision = ""; previous != nil {
		snapshot.Channel, snapshot.Revision = previous.Channel, previous.Revision
	}
	if ctx.Err() != nil {
		// What was cut short says nothing about the source.
		snapshot.Err = context.Cause(ctx)
		return snapshot
	}
	s.latest.Store(snapshot)
	if !snapshot.Agrees(previous) || snapshot.Revision != previous.Revision {
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
	return snapshot
}

func (s *Source) readURL(ctx context.Context) *Snapshot {
	data, err := s.fetcher.fetch(ctx, s.url)
	if err != nil {
		return &Snapshot{Err: err}
	}
	snapshot := &Snapshot{Found: true}
	snapshot.Channel, snapshot.Err = channel.LoadURL(ctx, s.url, data, s.options)
	return snapshot
}
