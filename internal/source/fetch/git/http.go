package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"channeld.io/channeld/internal/source/fetch"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
)

// httpSession speaks git's smart HTTP protocol. go-git's own client is not used, because it hides the capability
// that Azure DevOps needs, and because it puts the body of a refusal into its errors.
type httpSession struct {
	client *http.Client
	// repository is the URL of the repository. As in git, a redirect of the first request changes it.
	repository url.URL
	// advice is added to the error if the server refuses the request.
	advice string
}

const infoRefs = "/info/refs"

func (f *Fetcher) overHTTP(_ context.Context, repository *url.URL) (uploadPack, error) {
	// Git hosting services take a token as the password. Few of them check the user name.
	asPassword := func(request *http.Request, token string) {
		request.SetBasicAuth(cmp.Or(f.transport.Source.User.Username(), "x-access-token"), token)
	}
	client := f.transport.Client(f.transport.Credentials(repository, asPassword))
	s := &httpSession{client: client, repository: *repository}
	s.repository.User = nil
	s.advice = "check the URL. For a private repository on another host than the source's, " +
		"use SSH, or a user and token in the URL"
	if fetch.SameServer(repository, f.transport.Source) {
		s.advice = "check the URL, and that --token-file holds a token that may read the repository"
	}
	return s, nil
}

func (s *httpSession) refs(ctx context.Context) (*packp.AdvRefs, error) {
	reply, err := s.send(ctx, http.MethodGet, infoRefs+"?service="+service, nil)
	if err != nil {
		return nil, fetch.WithAdvice(err, s.advice)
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
	// Some servers answer only a client whose User-Agent begins with git.
	request.Header.Set("User-Agent", "git/2 (channeld)")
	request.Header.Set("Cache-Control", "no-cache")
	if body != nil {
		request.Header.Set("Content-Type", "application/x-"+service+"-request")
		request.Header.Set("Accept", "application/x-"+service+"-result")
	}
	reply, err := s.client.Do(request)
	if err == nil && reply.StatusCode != http.StatusOK {
		return nil, errors.Join(fetch.Refusal(reply.StatusCode), reply.Body.Close())
	}
	return reply, fetch.WithoutURL(err)
}

func (*httpSession) Close() error { return nil }
