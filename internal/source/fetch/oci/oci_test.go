package oci_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"channeld.io/channeld/internal/source/fetch"

	"channeld.io/channeld/internal/source/fetch/fetchtest"
	"channeld.io/channeld/internal/testing/testremote"
)

func TestArtifactsAreLaidOutAsTheyWerePushed(t *testing.T) {
	registry := testremote.NewRegistry(t)
	dir := fetchtest.Files{"a.yaml": "1", "only/b.yaml": "2"}.Write(t, t.TempDir())
	client, prefix := fetchtest.NewClient(t, "", fetch.Options{}), "oci://"+registry.Host+"/fleet"
	digest := registry.Push("fleet:several", dir, "a.yaml", "only")

	t.Setenv("DOCKER_CONFIG", t.TempDir())
	_, err := client.Get(prefix+":several", nil)
	fetchtest.WantError(t, err, "docker login")
	t.Setenv("HELM_REGISTRY_CONFIG", registry.Login)
	_, err = client.Get(prefix+":none", nil)
	fetchtest.WantError(t, err, "404")

	several := client.MustGet(prefix+"@"+digest, nil)
	fetchtest.WantFiles(t, several, fetchtest.Files{"a.yaml": "1", "only/b.yaml": "2"})
	if "sha256:"+several.Revision != digest {
		t.Errorf("the revision is %s, want %s", several.Revision, digest)
	}
	registry.Push("fleet:file", dir, "a.yaml")
	fetchtest.WantFiles(t, client.MustGet(prefix+":file", nil), fetchtest.Files{"a.yaml": "1"})

	// Flux packs what is in a folder, so a folder in its archive is a part of the tree.
	archive := filepath.Join(t.TempDir(), "artifact.tgz")
	fetchtest.Must(t, exec.CommandContext(t.Context(), "tar", "-czf", archive, "-C", dir, "only").Run())
	registry.PushAsFlux("fleet:flux", archive)
	fetchtest.WantFiles(t, client.MustGet(prefix+":flux", nil), fetchtest.Files{"only/b.yaml": "2"})
}
