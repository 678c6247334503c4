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

// Transport makes the HTTP clients of all schemes. It decides which credentials may be sent to which server.
type Transport struct {
	// Source is the URL of the source, if that is an http(s) URL, and otherwise nil.
	Source  *url.URL
	Options Options

	connections http.RoundTripper
}

// NewTransport makes no request. source may be nil.
func NewTransport(source *url.URL, options Options) (*Transport, error) {
	transport := &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		ForceAttemptHTTP2:     true,
		TLSHandshakeTimeout:   AnswerTimeout,
		ResponseHeaderTimeout: AnswerTimeout,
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
	return &Transport{Source: source, Options: options, connections: transport}, nil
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

// Authorizer adds credentials to a request.
type Authorizer func(*http.Request) error

// Client returns a client that passes every request to authorize, also after a redirect. Credentials are added
// for each hop, because net/http would forward a header to subdomains and to other ports.
func (t *Transport) Client(authorize Authorizer) *http.Client {
	send := func(request *http.Request) (*http.Response, error) {
		if err := Permitted(request.URL, t.Options.AllowHTTP); err != nil {
			return nil, err
		}
		request = request.Clone(request.Context())
		// The Referer would carry the query of the previous URL.
		request.Header.Del("Referer")
		if request.Header.Get("User-Agent") == "" {
			request.Header.Set("User-Agent", "channeld")
		}
		if err := authorize(request); err != nil {
			return nil, err
		}
		return t.connections.RoundTrip(request)
	}
	return &http.Client{CheckRedirect: checkRedirect, Transport: roundTripper(send)}
}

// SelfAuthorized is the Authorizer for a library that adds its own credentials.
func SelfAuthorized(*http.Request) error { return nil }

// Credentials returns an Authorizer for a fetch of target. The server of target gets the user and password in
// that URL, and the server of the source gets the source's credentials. No other server gets any.
// withToken puts the token from Options.TokenFile on a request.
func (t *Transport) Credentials(target *url.URL, withToken func(*http.Request, string)) Authorizer {
	return func(request *http.Request) error {
		if t.Options.TokenFile != "" && SameServer(request.URL, t.Source) {
			token, err := manifest.ReadText(t.Options.TokenFile)
			if err != nil {
				return fmt.Errorf("--token-file: %w", err)
			}
			withToken(request, token)
			return nil
		}
		for _, holder := range []*url.URL{target, t.Source} {
			if SameServer(request.URL, holder) && holder.User != nil {
				password, _ := holder.User.Password()
				request.SetBasicAuth(holder.User.Username(), password)
				break
			}
		}
		return nil
	}
}

// SameServer reports whether two URLs have the same scheme, host and port. b may be nil.
func SameServer(a, b *url.URL) bool {
	return b != nil && a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host)
}

// ErrPlainHTTP is the error of Permitted.
var ErrPlainHTTP = errors.New("anyone on the way can change what plain http delivers: use https, or --allow-http")

// NewDirectClient returns a client that obeys the options, adds no credentials and follows no redirect.
func NewDirectClient(options Options) (*http.Client, error) {
	transport, err := NewTransport(nil, options)
	if err != nil {
		return nil, err
	}
	client := transport.Client(SelfAuthorized)
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return client, nil
}

// Permitted returns ErrPlainHTTP for a plain http URL of another machine, unless allowHTTP is set.
func Permitted(location *url.URL, allowHTTP bool) error {
	if location.Scheme == "http" && !allowHTTP && !address.IsLoopback(location.Hostname()) {
		return ErrPlainHTTP
	}
	return nil
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if !SameServer(next.URL, via[0].URL) {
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
