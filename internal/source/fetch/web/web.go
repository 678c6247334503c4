// Package web fetches a single file over http(s).
package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"channeld.io/channeld/internal/source/fetch"
)

const (
	// shortWait is the longest Retry-After that a fetch waits for. A longer Retry-After fails the fetch, and also
	// fails every other fetch from that host until the time has come.
	shortWait   = 5 * time.Second
	maxAttempts = 3
)

// Fetcher fetches one file with a conditional request.
type Fetcher struct {
	transport *fetch.Transport

	mu        sync.Mutex
	notBefore map[string]time.Time // by host
}

// New returns a Fetcher for http(s) URLs.
func New(transport *fetch.Transport) *Fetcher {
	return &Fetcher{transport: transport, notBefore: map[string]time.Time{}}
}

// Fetch implements fetch.Fetcher.
func (f *Fetcher) Fetch(ctx context.Context, request fetch.Request) (snapshot *fetch.Snapshot, err error) {
	f.mu.Lock()
	notBefore := f.notBefore[request.URL.Host]
	f.mu.Unlock()

	err = fmt.Errorf("the server asked not to be tried before %s", notBefore.UTC().Format(time.RFC3339))
	for attempt := 1; attempt <= maxAttempts && time.Until(notBefore) <= shortWait; attempt++ {
		select {
		case <-time.After(time.Until(notBefore)):
		case <-ctx.Done():
		}
		snapshot, notBefore, err = f.get(ctx, request)
		if notBefore.IsZero() {
			break
		}
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if notBefore.After(f.notBefore[request.URL.Host]) {
		f.notBefore[request.URL.Host] = notBefore
	}
	return snapshot, err
}

// get sends one request. If the server refuses it and says when to try again, get also returns that time.
func (f *Fetcher) get(ctx context.Context, request fetch.Request) (*fetch.Snapshot, time.Time, error) {
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, request.URL.String(), nil)
	if err != nil {
		return nil, time.Time{}, errors.New("not a valid URL")
	}
	// With this header set, net/http does not decompress the body, and leaves that decision to readBody.
	get.Header.Set("Accept-Encoding", "gzip")
	// Only the ETag is used. If-Modified-Since would miss a file that is restored with its older date.
	conditional := request.Known != nil && request.Known.ETag != ""
	if conditional {
		get.Header.Set("If-None-Match", request.Known.ETag)
	}
	if request.BypassCaches {
		get.Header.Set("Cache-Control", "no-cache")
	}
	reply, err := f.transport.Client(f.transport.Credentials(request.URL, asBearer)).Do(get)
	if err != nil {
		return nil, time.Time{}, err
	}
	defer reply.Body.Close()

	var snapshot fetch.Snapshot
	switch {
	case reply.StatusCode == http.StatusNotModified && conditional:
		snapshot = *request.Known
	case reply.StatusCode != http.StatusOK:
		return nil, fetch.RetryAfter(reply.Header, time.Now()), fetch.Refusal(reply.StatusCode)
	default:
		body, err := readBody(reply)
		if err != nil {
			return nil, time.Time{}, err
		}
		snapshot = *fetch.FileSnapshot(body)
		snapshot.ETag = reply.Header.Get("ETag")
	}
	snapshot.Freshness = fetch.FreshnessOf(reply.Header, time.Now())
	return &snapshot, time.Time{}, nil
}

func asBearer(request *http.Request, token string) {
	request.Header.Set("Authorization", "Bearer "+token)
}
