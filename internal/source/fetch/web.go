package fetch

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/manifest"
)

const maxRedirects = 10

// web is the HTTP transport that all schemes share, with the rules on what may be sent where.
type web struct {
	transport http.RoundTripper
	// source is nil unless the source is an http(s) URL.
	source  *url.URL
	options Options
}

func newWeb(source *url.URL, options Options) (*web, error) {
	transport := &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		ForceAttemptHTTP2:     true,
		TLSHandshakeTimeout:   answerTimeout,
		ResponseHeaderTimeout: answerTimeout,
		IdleConnTimeout:       fetchTimeout,
		MaxIdleConnsPerHost:   16,
	}
	if options.CAFile != "" {
		pool, err := certPool(options.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: pool, MinVersion: tls.VersionTLS12}
	}
	return &web{transport, source, options}, nil
}

func certPool(file string) (*x509.CertPool, error) {
	certificates, err := manifest.ReadText(file)
	if err != nil {
		return nil, err
	}
	pool, err := x509.SystemCertPool()
	if err == nil && !pool.AppendCertsFromPEM([]byte(certificates)) {
		err = fmt.Errorf("%s holds no PEM certificate", file)
	}
	return pool, err
}

// roundTripper is a function as an http.RoundTripper.
type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// client returns one that shows every request, redirected ones too, to authorize.
// Credentials are added hop by hop, because net/http would forward a header to
// subdomains and other ports.
func (w *web) client(authorize func(*http.Request) error) *http.Client {
	return &http.Client{CheckRedirect: checkRedirect, Transport: roundTripper(func(request *http.Request) (*http.Response, error) {
		if err := Permitted(request.URL, w.options.AllowHTTP); err != nil {
			return nil, err
		}
		request = request.Clone(request.Context())
		request.Header.Del("Referer") // it would carry the query of the URL before
		if request.Header.Get("User-Agent") == "" {
			request.Header.Set("User-Agent", "channeld")
		}
		if err := authorize(request); err != nil {
			return nil, err
		}
		return w.transport.RoundTrip(request)
	})}
}

// selfAuthorized is for a library that signs its own requests.
func selfAuthorized(*http.Request) error { return nil }

// credentials returns what gives the server of a URL that URL's user and password, and
// the source's server the source's. withToken puts the source's token on a request.
func (w *web) credentials(target *url.URL, withToken func(*http.Request, string)) func(*http.Request) error {
	return func(request *http.Request) error {
		if w.options.TokenFile != "" && sameServer(request.URL, w.source) {
			token, err := manifest.ReadText(w.options.TokenFile)
			if err != nil {
				return fmt.Errorf("--token-file: %w", err)
			}
			withToken(request, token)
			return nil
		}
		for _, holder := range []*url.URL{target, w.source} {
			if sameServer(request.URL, holder) && holder.User != nil {
				password, _ := holder.User.Password()
				request.SetBasicAuth(holder.User.Username(), password)
				break
			}
		}
		return nil
	}
}

func sameServer(a, b *url.URL) bool {
	return b != nil && a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host)
}

// ErrPlainHTTP is the error of Permitted.
var ErrPlainHTTP = errors.New("anyone on the way can change what plain http delivers: use https, or --allow-http")

// NewDirectClient returns one that keeps to the options, adds no credentials and follows no redirect.
func NewDirectClient(options Options) (*http.Client, error) {
	w, err := newWeb(nil, options)
	if err != nil {
		return nil, err
	}
	client := w.client(selfAuthorized)
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return client, nil
}

// Permitted refuses a URL that anybody on the way could answer for.
func Permitted(location *url.URL, allowHTTP bool) error {
	if location.Scheme == "http" && !allowHTTP && !address.IsLoopback(location.Hostname()) {
		return ErrPlainHTTP
	}
	return nil
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if !sameServer(next.URL, via[0].URL) {
		next.Header.Del("Authorization")
		next.Header.Del("X-Amz-Security-Token")
	}
	switch {
	case via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("refusing a redirect from https to http")
	case len(via) >= maxRedirects:
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	return nil
}

// refusal is the status of a reply. Its body is never shown, since it may repeat the request.
type refusal int

func (r refusal) Error() string {
	return fmt.Sprintf("the server answered %d %s", int(r), http.StatusText(int(r)))
}

// advised adds to a refusal that may be for lack of credentials where those come from.
func advised(err error, advice string) error {
	status, _ := errors.AsType[refusal](err)
	if status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound {
		return fmt.Errorf("%w: %s", status, advice)
	}
	return err
}
