package fetch

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// Refusal is the error for an HTTP status. The body of the reply is never shown, because it may repeat the
// request with its credentials.
type Refusal int

func (r Refusal) Error() string {
	return fmt.Sprintf("the server answered %d %s", int(r), http.StatusText(int(r)))
}

// WithAdvice adds advice to a Refusal that missing credentials may have caused. Other errors stay as they are.
func WithAdvice(err error, advice string) error {
	status, _ := errors.AsType[Refusal](err)
	if status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound {
		return fmt.Errorf("%w: %s", status, advice)
	}
	return err
}

// WithoutURL removes the text that net/http puts around an error, because that text has the query of the URL.
func WithoutURL(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return WithoutURL(withURL.Err)
	}
	return err
}

// IsOutage reports whether an error means only that a server cannot be reached. The text of such an error differs
// from one attempt to the next, because it names a local port or the moment at which the connection broke.
func IsOutage(err error) bool {
	if _, isNetwork := errors.AsType[*net.OpError](err); isNetwork {
		return true
	}
	// net/http does not export its error for a connection that is closed before the request has been sent.
	closedEarly := err != nil && strings.Contains(err.Error(), "http: server closed idle connection")
	return closedEarly || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
