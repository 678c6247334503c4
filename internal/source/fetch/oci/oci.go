// Package oci fetches an artifact or a chart from an OCI registry.
package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"channeld.io/channeld/internal/source/fetch"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	orasremote "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/manifest"
)

const downloadsAtOnce = 8

// Fetcher fetches from any registry, with the logins that Docker and Helm have saved.
type Fetcher struct {
	transport *fetch.Transport
	// tokens saves a poll from asking the registry's token service again.
	tokens auth.Cache
	// plain holds the hosts of the registries that have turned out not to use TLS.
	plain sync.Map
}

// New returns a Fetcher for oci:// addresses.
func New(transport *fetch.Transport) *Fetcher {
	return &Fetcher{transport: transport, tokens: auth.NewCache()}
}

// Fetch implements fetch.Fetcher.
func (f *Fetcher) Fetch(ctx context.Context, request fetch.Request) (*fetch.Snapshot, error) {
	host := request.URL.Host
	_, plain := f.plain.Load(host)
	snapshot, err := f.pull(ctx, request, plain)
	if errors.Is(err, http.ErrSchemeMismatch) {
		if err := fetch.Permitted(&url.URL{Scheme: "http", Host: host}, f.transport.Options.AllowHTTP); err != nil {
			return nil, err
		}
		f.plain.Store(host, true)
		snapshot, err = f.pull(ctx, request, true)
	}

	if refused, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		err = fetch.Refusal(refused.StatusCode)
	} else if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		err = fetch.Refusal(http.StatusUnauthorized)
	} else if errors.Is(err, errdef.ErrNotFound) {
		err = fetch.Refusal(http.StatusNotFound)
	}
	const advice = "check the name and the tag, and log in with docker login or helm registry login"
	return snapshot, fetch.WithAdvice(err, advice)
}

func (f *Fetcher) pull(ctx context.Context, request fetch.Request, plain bool) (*fetch.Snapshot, error) {
	repository := &orasremote.Repository{
		Reference: registry.Reference{Registry: request.URL.Host, Repository: strings.TrimPrefix(request.URL.Path, "/")},
		PlainHTTP: plain,
		Client: &auth.Client{
			Client:     f.transport.Client(fetch.SelfAuthorized),
			Cache:      f.tokens,
			Credential: registryCredential,
		},
	}
	if request.Known != nil {
		current, err := repository.Resolve(ctx, request.Ref)
		if err != nil || current.Digest.Encoded() == request.Known.Revision {
			return request.Known, err
		}
	}
	descriptor, body, err := repository.FetchReference(ctx, request.Ref)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	if descriptor.Size > manifest.MaxFileSize {
		return nil, filetree.ErrFileTooLarge
	}
	var artifact ocispec.Manifest
	text, err := content.ReadAll(body, descriptor)
	if err == nil {
		err = json.Unmarshal(text, &artifact)
	}
	if err != nil {
		return nil, fmt.Errorf("its manifest is damaged: %w", err)
	}

	layers, err := chooseLayers(artifact.Layers, request.Chart != "")
	if err != nil {
		return nil, err
	}
	blobs, errs := parallel.Try(layers, downloadsAtOnce, func(layer ocispec.Descriptor) ([]byte, error) {
		return content.FetchAll(ctx, repository.Blobs(), layer) // this checks the digest
	})
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	if request.Chart != "" {
		return fetch.FileSnapshot(blobs[0]), nil
	}
	entries, err := filesOf(layers, blobs)
	if err != nil {
		return nil, err
	}
	return fetch.TreeSnapshot(entries, descriptor.Digest.Encoded())
}
