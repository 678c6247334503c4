package testremote

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/bcrypt"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/file"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"channeld.io/channeld/internal/testing/testcluster"
)

// Registry is an OCI registry that asks for the Password.
type Registry struct {
	*Front
	t testing.TB
	// Login is a config.json as docker login leaves it.
	Login string
}

// NewRegistry starts a registry that speaks plain HTTP.
func NewRegistry(t testing.TB) *Registry {
	t.Helper()
	r := &Registry{t: t}
	if interop {
		r.Front = distribution(t)
	} else {
		r.Front = Serve(t, Guarded(registry.New(registry.Logger(log.New(io.Discard, "", 0)))))
	}
	credential := base64.StdEncoding.EncodeToString([]byte(User + ":" + Password))
	r.Login = writeFile(t, "config.json", fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, r.Host, credential))
	return r
}

func distribution(t testing.TB) *Front {
	t.Helper()
	hash, err := bcrypt.GenerateFromPassword([]byte(Password), bcrypt.MinCost)
	must(t, err)
	port := freePort(t)
	config := fmt.Appendf(nil, `{version: 0.1, storage: {filesystem: {rootdirectory: %q}}, http: {addr: "127.0.0.1:%s"},
  auth: {htpasswd: {realm: test, path: %q}}}`,
		t.TempDir(), port, writeFile(t, "htpasswd", fmt.Appendf(nil, "%s:%s\n", User, hash)))
	configFile := writeFile(t, "config.yaml", config)
	command := exec.CommandContext(t.Context(), program(t, testcluster.Registry), "serve", configFile)
	command.Env = []string{"OTEL_TRACES_EXPORTER=none"}
	return daemon(t, port, command)
}

// Push does what oras push does with some files and folders of a directory, and returns the digest.
func (r *Registry) Push(reference, dir string, names ...string) string {
	r.t.Helper()
	if interop {
		args := []string{
			"push",
			"--plain-http",
			"--registry-config",
			r.Login,
			"--format",
			"go-template={{.digest}}",
			r.Host + "/" + reference,
		}
		command := exec.CommandContext(r.t.Context(), program(r.t, testcluster.ORAS), append(args, names...)...)
		command.Dir = dir
		return run(r.t, command)
	}
	return r.push(reference, dir, "", names...)
}

// PushAsFlux pushes a .tar.gz with the media type that flux push artifact gives it.
func (r *Registry) PushAsFlux(reference, archive string) string {
	r.t.Helper()
	const mediaType = "application/vnd.cncf.flux.content.v1.tar+gzip"
	return r.push(reference, filepath.Dir(archive), mediaType, filepath.Base(archive))
}

func (r *Registry) push(reference, dir, mediaType string, names ...string) string {
	r.t.Helper()
	ctx := r.t.Context()
	store, err := file.New(dir)
	must(r.t, err)
	defer store.Close()
	var layers []ocispec.Descriptor
	for _, name := range names {
		layer, err := store.Add(ctx, name, mediaType, "")
		must(r.t, err)
		layers = append(layers, layer)
	}
	manifest, err := oras.PackManifest(ctx, store, oras.PackManifestVersion1_1, "application/vnd.unknown.artifact.v1",
		oras.PackManifestOptions{Layers: layers})
	must(r.t, err)

	repository, err := remote.NewRepository(r.Host + "/" + reference)
	must(r.t, err)
	repository.PlainHTTP = true
	credential := auth.Credential{Username: User, Password: Password}
	repository.Client = &auth.Client{Credential: auth.StaticCredential(r.Host, credential)}
	tag := repository.Reference.Reference
	must(r.t, store.Tag(ctx, manifest, tag))
	_, err = oras.Copy(ctx, store, tag, repository, tag, oras.DefaultCopyOptions)
	must(r.t, err)
	return manifest.Digest.String()
}

// PushChart runs helm push to upload a chart's folder to oci://HOST/charts.
func (r *Registry) PushChart(dir string) {
	r.t.Helper()
	archive := PackChart(r.t, dir, r.t.TempDir())
	runHelm(r.t, "push", "--plain-http", "--registry-config", r.Login, archive, "oci://"+r.Host+"/charts")
}
