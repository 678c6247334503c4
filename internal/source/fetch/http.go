package fetch

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"
)

const (
	// A Retry-After up to shortWait is waited out within the fetch. A longer one
	// fails it, and keeps later fetches from the host for at most longestWait.
	shortWait   = 5 * time.Second
	longestWait = time.Hour
	maxAttempts = 3
)

// httpFetcher gets one file, with a conditional request.
type httpFetcher struct {
	web *web

	mu        sync.Mutex
	notBefore map[string]time.Time // by host
}

func (f *httpFetcher) Fetch(ctx context.Context, request Request) (snapshot *Snapshot, err error) {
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

// get may say, with an error, when to try again.
func (f *httpFetcher) get(ctx context.Context, request Request) (*Snapshot, time.Time, error) {
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, request.URL.String(), nil)
	if err != nil {
		return nil, time.Time{}, errors.New("not a valid URL")
	}
	// Asking for it by hand keeps net/http from unzipping what readBody must not.
	get.Header.Set("Accept-Encoding", "gzip")
	// If-Modified-Since would hide a file that is put back with its older date.
	conditional := request.Known != nil && request.Known.etag != ""
	if conditional {
		get.Header.Set("If-None-Match", request.Known.etag)
	}
	if request.BypassCaches {
		get.Header.Set("Cache-Control", "no-cache")
	}
	reply, err := f.web.client(f.web.credentials(request.URL, asBearer)).Do(get)
	if err != nil {
		return nil, time.Time{}, err
	}
	defer reply.Body.Close()

	var snapshot Snapshot
	switch {
	case reply.StatusCode == http.StatusNotModified && conditional:
		snapshot = *request.Known
	case reply.StatusCode != http.StatusOK:
		return nil, retryAfter(reply.Header), refusal(reply.StatusCode)
	default:
		body, err := readBody(reply)
		if err != nil {
			return nil, time.Time{}, err
		}
		snapshot = *fileSnapshot(body)
		snapshot.etag = reply.Header.Get("ETag")
	}
	snapshot.Freshness = freshnessOf(reply.Header, time.Now())
	return &snapshot, time.Time{}, nil
}

func asBearer(request *http.Request, token string) {
	request.Header.Set("Authorization", "Bearer "+token)
}

func retryAfter(header http.Header) time.Time {
	value := header.Get("Retry-After")
	if at, err := http.ParseTime(value); err == nil {
		return time.Now().Add(min(time.Until(at), longestWait))
	}
	if value == "0" || seconds(value) > 0 {
		return time.Now().Add(min(seconds(value), longestWait))
	}
	return time.Time{}
}
