package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"channeld.io/channeld/pkg/channel"
)

const (
	// A Retry-After up to shortWait is waited out within the fetch. A longer one
	// fails it, and keeps later fetches from the host for at most longestWait.
	shortWait   = 5 * time.Second
	longestWait = time.Hour
	maxAttempts = 3
)

// fetchError is a failure to get a URL, which time may mend.
type fetchError struct {
	location *url.URL
	cause    error
}

func (e *fetchError) Error() string { return channel.Redact(e.location) + ": " + e.cause.Error() }
func (e *fetchError) Unwrap() error { return e.cause }

// response is a body with what is needed to ask whether it has changed.
type response struct {
	body               []byte
	etag, lastModified string
}

// fetcher gets URLs with conditional requests.
type fetcher struct {
	client *http.Client

	mu                sync.Mutex
	current, previous map[string]response
	notBefore         map[string]time.Time // by host
}

func newFetcher(origin *url.URL, options Options) (*fetcher, error) {
	client, err := newClient(origin, options)
	return &fetcher{client: client, notBefore: map[string]time.Time{}}, err
}

// begin starts a read, and forgets the URLs that the last one did not ask for.
func (f *fetcher) begin() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.previous, f.current = f.current, map[string]response{}
}

func (f *fetcher) fetch(ctx context.Context, location *url.URL) ([]byte, error) {
	key := location.String()
	f.mu.Lock()
	known, notBefore := f.previous[key], f.notBefore[location.Host]
	f.mu.Unlock()
	err := fmt.Errorf("the server asked not to be tried before %s", notBefore.UTC().Format(time.RFC3339))
	for attempt := 1; time.Until(notBefore) <= shortWait && sleep(ctx, time.Until(notBefore)); attempt++ {
		if notBefore, err = f.get(ctx, location, &known); notBefore.IsZero() || attempt == maxAttempts {
			break
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.current[key] = known
	if notBefore.After(f.notBefore[location.Host]) {
		f.notBefore[location.Host] = notBefore
	}
	if err != nil {
		return nil, &fetchError{location, err}
	}
	return known.body, nil
}

// get brings known up to date. With an error it may say when to try again.
func (f *fetcher) get(ctx context.Context, location *url.URL, known *response) (time.Time, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location.String(), nil)
	if err != nil {
		return time.Time{}, errors.New("not a valid URL")
	}
	if known.etag != "" {
		request.Header.Set("If-None-Match", known.etag)
	} else if known.lastModified != "" {
		request.Header.Set("If-Modified-Since", known.lastModified)
	}
	reply, err := f.client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return time.Time{}, withURL.Err // its own text has the URL's query
	} else if err != nil {
		return time.Time{}, err
	}
	defer reply.Body.Close()
	switch {
	case reply.StatusCode == http.StatusNotModified && known.etag+known.lastModified != "":
		return time.Time{}, nil
	case reply.StatusCode != http.StatusOK:
		return retryAfter(reply.Header), fmt.Errorf("the server answered %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	body, err := channel.ReadLimited(reply.Body, reply.ContentLength)
	if err == nil {
		*known = response{body, reply.Header.Get("ETag"), settledModification(reply.Header)}
	}
	return time.Time{}, err
}

// settledModification returns Last-Modified unless it is so recent that a second
// change could fall in the same second, and never be seen.
func settledModification(header http.Header) string {
	modified, err := http.ParseTime(header.Get("Last-Modified"))
	if now, dateErr := http.ParseTime(header.Get("Date")); err != nil || dateErr != nil || now.Sub(modified) <= time.Second {
		return ""
	}
	return header.Get("Last-Modified")
}

func retryAfter(header http.Header) time.Time {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Now().Add(min(time.Duration(seconds)*time.Second, longestWait))
	}
	if at, err := http.ParseTime(value); err == nil {
		return time.Now().Add(min(time.Until(at), longestWait))
	}
	return time.Time{}
}
