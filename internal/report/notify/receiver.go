package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"channeld.io/channeld/internal/source/fetch"
	"channeld.io/channeld/pkg/manifest"
)

const sendTimeout = 10 * time.Second

// Receiver is where notifications go.
type Receiver struct {
	// URLFile is read for each message, so that a rotated URL takes effect.
	URLFile string
	// Cluster is the name that messages give the cluster.
	Cluster string
	Client  *http.Client
}

// Check makes sure that the file holds a URL.
func (r *Receiver) Check() error {
	_, err := r.url()
	return err
}

func (r *Receiver) url() (string, error) {
	text, err := manifest.ReadText(r.URLFile)
	if err != nil {
		return "", err
	}
	location, err := url.Parse(text)
	if err != nil || location.Host == "" || location.Scheme != "https" && location.Scheme != "http" {
		return "", fmt.Errorf("%s does not hold an http(s) URL", r.URLFile)
	}
	return text, nil
}

// send posts a message. Its errors quote no part of the URL, because the whole URL may be secret.
func (r *Receiver) send(ctx context.Context, message Message) error {
	location, err := r.url()
	if err != nil {
		return err
	}
	body, _ := json.Marshal(message) // A message has only strings, so this cannot fail.
	ctx, stop := context.WithTimeout(ctx, sendTimeout)
	defer stop()
	// The method url has checked the URL.
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, location, bytes.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	reply, err := r.Client.Do(request)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, fetch.ErrPlainHTTP):
		return fetch.ErrPlainHTTP
	case untrusted:
		return errors.New("the receiver's certificate is not trusted: see --ca-file")
	case err != nil:
		return errors.New("the receiver cannot be reached, or has not answered in time")
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	return nil
}
