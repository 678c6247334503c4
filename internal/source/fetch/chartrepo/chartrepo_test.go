package chartrepo_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"channeld.io/channeld/internal/source/fetch"

	"channeld.io/channeld/internal/source/fetch/fetchtest"
	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/internal/testing/testremote"
	"channeld.io/channeld/pkg/address"
)

func TestAChartIsFoundInItsIndexAndCheckedAgainstIt(t *testing.T) {
	repository := testremote.NewChartRepository(t)
	for _, chart := range []string{"app 1.0.0", "app 1.1.0+b", "app-extra 2.0.0"} {
		name, version, _ := strings.Cut(chart, " ")
		repository.Publish(fetchtest.Files{
			"Chart.yaml": "apiVersion: v2\nname: " + name + "\nversion: " + version,
		}.Write(t, t.TempDir()))
	}
	guarded := "http://" + testremote.Serve(t, testremote.Guarded(http.FileServer(http.Dir(repository.Dir)))).Host
	fetchChart := func(from, name, version string) error {
		a, err := address.Chart(from, name, version)
		fetchtest.Must(t, err)
		snapshot, err := fetchtest.NewClient(t, "", fetch.Options{}).Fetch(t.Context(), fetch.Request{Address: a})
		if err == nil && !filetree.IsArchive(snapshot.Data) {
			t.Errorf("%s is no archive", a)
		}
		return err
	}
	fetchtest.Must(t, fetchChart(repository.URL+"/", "app", "1.1.0+b"))
	fetchtest.Must(t, fetchChart(repository.URL, "app-extra", "v2.0.0"))
	fetchtest.WantError(t, fetchChart(repository.URL, "app", "2.0.0"), `its newest is "1.1.0+b"`)
	fetchtest.WantError(t, fetchChart(repository.URL, "ap", "1.0.0"), "no such chart")

	t.Setenv("HELM_REPOSITORY_CONFIG", filepath.Join(t.TempDir(), "repositories.yaml"))
	fetchtest.WantError(t, fetchChart(guarded, "app", "1.0.0"), "helm repo add")
	login := fmt.Appendf(nil, "repositories: [{url: %q, username: robot, password: %s}]", guarded, testremote.Password)
	fetchtest.Must(t, os.WriteFile(os.Getenv("HELM_REPOSITORY_CONFIG"), login, 0o600))
	fetchtest.Must(t, fetchChart(guarded, "app", "1.0.0"))

	fetchtest.Files{"app-1.0.0.tgz": "half"}.Write(t, repository.Dir)
	fetchtest.WantError(t, fetchChart(repository.URL, "app", "1.0.0"), "half published")
}
