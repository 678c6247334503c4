package git

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"

	"channeld.io/channeld/internal/source/filetree"
)

// uploadPack is a session with a server's git-upload-pack, over HTTP or SSH.
type uploadPack interface {
	refs(context.Context) (*packp.AdvRefs, error)
	pack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	io.Closer
}

const service = "git-upload-pack"

var errEmptyRepository = errors.New("the repository is empty")

func readRefs(from io.Reader) (*packp.AdvRefs, error) {
	refs := packp.NewAdvRefs()
	err := refs.Decode(io.LimitReader(from, filetree.MaxSourceSize))
	switch {
	case errors.Is(err, packp.ErrEmptyAdvRefs) || err == nil && refs.IsEmpty():
		return nil, errEmptyRepository
	case err != nil:
		return nil, errNoRefs
	}
	return refs, nil
}

var errNoRefs = errors.New(
	"the server has not listed the repository's branches: check its path, and the right to read it")

func encodePackRequest(ask *packp.UploadPackRequest) ([]byte, error) {
	var body bytes.Buffer
	err := errors.Join(ask.UploadRequest.Encode(&body), ask.UploadHaves.Encode(&body, false))
	body.WriteString("0009done\n")
	return body.Bytes(), err
}

func readPackResponse(ask *packp.UploadPackRequest, from io.ReadCloser) (*packp.UploadPackResponse, error) {
	response := packp.NewUploadPackResponse(ask)
	if response.Decode(from) != nil {
		_ = from.Close() // it has failed already
		return nil, errors.New("it has refused the request")
	}
	return response, nil
}
