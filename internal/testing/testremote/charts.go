package testremote

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"channeld.io/channeld/internal/testing/testcluster"
)

func runHelm(t testing.TB, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program(t, testcluster.Helm), args...)
	command.Env = []string{"HOME=" + t.TempDir()}
	return run(t, command)
}

// PackChart runs helm package to put a chart's archive into a directory, and returns the archive's path.
func PackChart(t testing.TB, chart, into string) string {
	t.Helper()
	_, archive, _ := strings.Cut(runHelm(t, "package", chart, "--destination", into), "saved it to: ")
	return archive
}

// ChartRepository is a directory of archives with an index.yaml that helm has written.
type ChartRepository struct {
	*Front
	t        testing.TB
	Dir, URL string
}

// NewChartRepository serves an empty repository that asks for no password.
func NewChartRepository(t testing.TB) *ChartRepository {
	t.Helper()
	dir := t.TempDir()
	front := Serve(t, http.FileServer(http.Dir(dir)))
	return &ChartRepository{Front: front, t: t, Dir: dir, URL: "http://" + front.Host}
}

// Publish adds a chart's folder.
func (c *ChartRepository) Publish(chart string) {
	c.t.Helper()
	PackChart(c.t, chart, c.Dir)
	runHelm(c.t, "repo", "index", c.Dir)
}
