package oci

import (
	"cmp"
	"errors"
	"path"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/manifest"
)

// These mark the layers that flux, helm and oras push.
const (
	fluxLayer  = "application/vnd.cncf.flux.content.v1.tar+gzip"
	chartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	orasFolder = "io.deis.oras.content.unpack"
)

// chooseLayers returns the layers to download, and checks their sizes. Of a chart it leaves out the provenance.
func chooseLayers(layers []ocispec.Descriptor, wantsChart bool) ([]ocispec.Descriptor, error) {
	isChart := func(layer ocispec.Descriptor) bool { return layer.MediaType == chartLayer }
	if at := slices.IndexFunc(layers, isChart); at >= 0 {
		layers = layers[at : at+1]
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

// filesOf turns the layers of an artifact into files. If the only layer is an archive, its content is the top of
// the tree.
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
