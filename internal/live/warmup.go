package live

import (
	"bytes"
	"io"
	"net/http"
	"time"

	"channeld.io/channeld/internal/base/backoff"
)

const (
	// warmingUp is part of the API server's 429 message while the server is still filling its cache of a kind.
	warmingUp = "storage is (re)initializing"
	// warmUpRetries is the number of quick retries, which take under a second together. After them, client-go follows the
	// server's Retry-After.
	warmUpRetries = 4
)

// warmUpTransport quickly repeats a read while the server is filling its cache of the kind, as happens just after a
// CRD is created. That takes only a moment, but Retry-After counts in whole seconds. A 429 from an overloaded server
// is left to client-go.
type warmUpTransport struct{ next http.RoundTripper }

func (t warmUpTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	for retries := 1; ; retries++ {
		reply, err := t.next.RoundTrip(request)
		throttledRead := err == nil && reply.StatusCode == http.StatusTooManyRequests && request.Method == http.MethodGet
		if !throttledRead || retries > warmUpRetries {
			return reply, err
		}
		status, err := io.ReadAll(reply.Body)
		_ = reply.Body.Close() // The body has been read, so this error does not matter.
		if err != nil {
			return nil, err
		}
		if !bytes.Contains(status, []byte(warmingUp)) {
			reply.Body = io.NopCloser(bytes.NewReader(status))
			return reply, nil
		}
		select {
		case <-request.Context().Done():
			return nil, request.Context().Err()
		case <-time.After(backoff.Poll(retries)):
		}
	}
}
