package live

import (
	"bytes"
	"io"
	"net/http"
	"time"

	"channeld.io/channeld/internal/base/backoff"
)

const (
	// warmingUp is in the API server's 429 for a kind whose cache it is still filling.
	warmingUp = "storage is (re)initializing"
	// warmUpRetries take under a second together. After them the server's Retry-After counts.
	warmUpRetries = 4
)

// warmUpTransport soon repeats a read of a kind that the server is warming up, as it is
// just after a CRD is created. That is over in a moment, but Retry-After is in whole seconds.
// A 429 of an overloaded server is left to client-go.
type warmUpTransport struct{ next http.RoundTripper }

func (t warmUpTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	for retries := 1; ; retries++ {
		reply, err := t.next.RoundTrip(request)
		if err != nil || reply.StatusCode != http.StatusTooManyRequests || request.Method != http.MethodGet || retries > warmUpRetries {
			return reply, err
		}
		status, err := io.ReadAll(reply.Body)
		_ = reply.Body.Close() // it has been read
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
