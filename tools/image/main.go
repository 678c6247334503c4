// Image writes an OCI image of channeld, sops and Mozilla's root
// certificates, as a layout on disk, and can push it. It needs no Docker daemon.
package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"errors"
	"flag"
	"io"
	"log"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

var (
	binary = flag.String("binary", "", "the static binary")
	sops   = flag.String("sops", "", "a static sops")
	arch   = flag.String("arch", "amd64", "its architecture")
	tag    = flag.String("tag", "channeld:dev", "the image's name")
	out    = flag.String("out", "image", "the directory to write")
	push   = flag.Bool("push", false, "also push the image, with the credentials of docker login")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	reference, err := name.NewTag(*tag)
	if err != nil {
		return err
	}
	image, err := build()
	if err != nil {
		return err
	}
	dir, err := layout.Write(*out, empty.Index)
	if err != nil {
		return err
	}
	annotations := map[string]string{"org.opencontainers.image.ref.name": reference.TagStr()}
	if err := dir.AppendImage(image, layout.WithAnnotations(annotations)); err != nil || !*push {
		return err
	}
	return remote.Write(reference, image, remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

func build() (v1.Image, error) {
	packed, err := files()
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	ociImage := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err := mutate.ConfigFile(ociImage, &v1.ConfigFile{
		OS: "linux", Architecture: *arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/channeld"}, User: "65533:65533", Env: []string{"PATH=/usr/bin"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func files() ([]byte, error) {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil { // a PEM file cannot say that trust in a root has an end
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	var packed bytes.Buffer
	archive, errs := tar.NewWriter(&packed), []error{}
	add := func(name string, mode int64, content []byte) {
		errs = append(errs, archive.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))}))
		_, err := archive.Write(content)
		errs = append(errs, err)
	}
	addProgram := func(name, file string) {
		program, err := os.ReadFile(file)
		errs = append(errs, err)
		add(name, 0o755, program)
	}
	addProgram("channeld", *binary)
	for _, dir := range []string{"etc/", "etc/ssl/", "etc/ssl/certs/", "usr/", "usr/bin/"} {
		add(dir, 0o755, nil)
	}
	add("etc/ssl/certs/ca-certificates.crt", 0o644, roots)
	addProgram("usr/bin/sops", *sops)
	err := errors.Join(append(errs, archive.Close())...)
	return packed.Bytes(), err
}
