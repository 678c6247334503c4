package fetch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"helm.sh/helm/v4/pkg/helmpath"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	orasremote "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/manifest"
)

// How the three programs mark what they push.
const (
	fluxLayer  = "application/vnd.cncf.flux.content.v1.tar+gzip"
	chartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	orasFolder = "io.deis.oras.content.unpack"
)

const downloadsAtOnce = 8

// ociFetcher gets an artifact or a chart from a registry.
type ociFetcher struct {
	web *web
	// tokens spare a poll the exchange with the registry's token service.
	tokens auth.Cache
	// plain holds the registries that have turned out not to speak TLS.
	plain sync.Map
}

func (f *ociFetcher) Fetch(ctx context.Context, request Request) (*Snapshot, error) {
	host := request.URL.Host
	_, plain := f.plain.Load(host)
	snapshot, err := f.pull(ctx, request, plain)
	if errors.Is(err, http.ErrSchemeMismatch) {
		if err := Permitted(&url.URL{Scheme: "http", Host: host}, f.web.options.AllowHTTP); err != nil {
			return nil, err
		}
		f.plain.Store(host, true)
		snapshot, err = f.pull(ctx, request, true)
	}

	if refused, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		err = refusal(refused.StatusCode)
	} else if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		err = refusal(http.StatusUnauthorized)
	} else if errors.Is(err, errdef.ErrNotFound) {
		err = refusal(http.StatusNotFound)
	}
	return snapshot, advised(err, "check the name and the tag, and log in with docker login or helm registry login")
}

func (f *ociFetcher) pull(ctx context.Context, request Request, plain bool) (*Snapshot, error) {
	repository := &orasremote.Repository{
		Reference: registry.Reference{Registry: request.URL.Host, Repository: strings.TrimPrefix(request.URL.Path, "/")},
		PlainHTTP: plain,
		Client:    &auth.Client{Client: f.web.client(selfAuthorized), Cache: f.tokens, Credential: registryCredential},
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
		return fileSnapshot(blobs[0]), nil
	}
	entries, err := filesOf(layers, blobs)
	if err != nil {
		return nil, err
	}
	return treeSnapshot(entries, descriptor.Digest.Encoded())
}

// registryCredential reads the files anew, so that a rotated Secret takes effect.
func registryCredential(ctx context.Context, host string) (auth.Credential, error) {
	helm, helmErr := credentials.NewStore(cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath("registry", "config.json")), credentials.StoreOptions{})
	stores := []credentials.Store{}
	// With no home directory there is no such file.
	if docker, err := credentials.NewStoreFromDocker(credentials.StoreOptions{}); err == nil {
		stores = append(stores, docker)
	} else if os.Getenv("HOME")+os.Getenv("DOCKER_CONFIG") != "" {
		return auth.EmptyCredential, errDamagedLogin
	}
	if helmErr != nil {
		return auth.EmptyCredential, errDamagedLogin
	}
	credential, err := credentials.Credential(credentials.NewStoreWithFallbacks(helm, stores...))(ctx, host)
	if err != nil {
		return auth.EmptyCredential, errDamagedLogin // its own text may quote the password
	}
	return credential, nil
}

var errDamagedLogin = errors.New("the config.json of Docker or Helm cannot be read, or its credential helper has failed: log in again")

func chooseLayers(layers []ocispec.Descriptor, wantsChart bool) ([]ocispec.Descriptor, error) {
	if at := slices.IndexFunc(layers, func(layer ocispec.Descriptor) bool { return layer.MediaType == chartLayer }); at >= 0 {
		layers = layers[at : at+1] // not its provenance
	} else if wantsChart {
		return nil, errors.New("this is no chart: push one with helm push")
	}
	var size int64
	for _, layer := range layers {
		size += layer.Size
		if layer.Size > manifest.MaxFileSize {
			return nil, filetree.ErrFileTooLarge
		}
	}
	switch {
	case size > filetree.MaxSourceSize:
		return nil, filetree.ErrSourceTooLarge
	case len(layers) == 0:
		return nil, errNoArtifact
	}
	return layers, nil
}

var errNoArtifact = errors.New("this is no artifact of files: push one with flux push artifact or oras push")

// filesOf lays out an artifact's layers. One archive or folder by itself is the top of the tree.
func filesOf(layers []ocispec.Descriptor, blobs [][]byte) (entries []filetree.Entry, err error) {
	if len(layers) == 1 && filetree.IsArchive(blobs[0]) {
		entries, err = filetree.Unpack(blobs[0])
		if layers[0].MediaType != fluxLayer {
			entries = filetree.Unwrap(entries)
		}
		return entries, err
	}
	size := 0
	for i, layer := range layers {
		title := layer.Annotations[ocispec.AnnotationTitle]
		more := []filetree.Entry{{Name: path.Clean(title), Data: blobs[i]}}
		if title == "" {
			return nil, errNoArtifact
		}
		if layer.Annotations[orasFolder] == "true" {
			more, err = filetree.Unpack(blobs[i])
		}
		for _, entry := range more {
			size += len(entry.Data)
		}
		if err != nil || size > filetree.MaxSourceSize {
			return nil, cmp.Or(err, filetree.ErrSourceTooLarge)
		}
		entries = append(entries, more...)
	}
	return entries, nil
}
