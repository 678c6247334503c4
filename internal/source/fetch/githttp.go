package fetch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
)

// httpSession speaks git's smart HTTP protocol. go-git's own client hides the capability
// that Azure DevOps needs, and puts the body of a refusal into its errors.
type httpSession struct {
	client *http.Client
	// repository follows a redirect of the first request, as git does.
	repository url.URL
	// advice is for a refusal.
	advice string
}

const infoRefs = "/info/refs"

func (f *gitFetcher) overHTTP(_ context.Context, repository *url.URL) (uploadPack, error) {
	// Forges take a token as a password. Few care about the user's name.
	asPassword := func(request *http.Request, token string) {
		request.SetBasicAuth(cmp.Or(f.web.source.User.Username(), "x-access-token"), token)
	}
	s := &httpSession{client: f.web.client(f.web.credentials(repository, asPassword)), repository: *repository}
	s.repository.User = nil
	s.advice = "check the URL. For a private repository on another host than the source's, use SSH, or a user and token in the URL"
	if sameServer(repository, f.web.source) {
		s.advice = "check the URL, and that --token-file holds a token that may read the repository"
	}
	return s, nil
}

func (s *httpSession) refs(ctx context.Context) (*packp.AdvRefs, error) {
	reply, err := s.send(ctx, http.MethodGet, infoRefs+"?service="+service, nil)
	if err != nil {
		return nil, advised(err, s.advice)
	}
	defer reply.Body.Close()
	if !strings.HasPrefix(reply.Header.Get("Content-Type"), "application/x-"+service) {
		return nil, errors.New("the server does not answer as git does: check the URL, and the token")
	}
	final := reply.Request.URL
	s.repository = url.URL{Scheme: final.Scheme, Host: final.Host, Path: strings.TrimSuffix(final.Path, infoRefs)}
	return readRefs(reply.Body)
}

func (s *httpSession) pack(ctx context.Context, ask *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	body, err := encodePackRequest(ask)
	if err != nil {
		return nil, err
	}
	reply, err := s.send(ctx, http.MethodPost, "/"+service, body) //nolint:bodyclose // the response closes it
	if err != nil {
		return nil, err
	}
	return readPackResponse(ask, reply.Body)
}

func (s *httpSession) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.repository.String()+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// Some forges speak the protocol only to what calls itself git.
	request.Header.Set("User-Agent", "git/2 (channeld)")
	request.Header.Set("Cache-Control", "no-cache")
	if body != nil {
		request.Header.Set("Content-Type", "application/x-"+service+"-request")
		request.Header.Set("Accept", "application/x-"+service+"-result")
	}
	reply, err := s.client.Do(request)
	if err == nil && reply.StatusCode != http.StatusOK {
		return nil, errors.Join(refusal(reply.StatusCode), reply.Body.Close())
	}
	return reply, withoutURL(err)
}

func (*httpSession) Close() error { return nil }
