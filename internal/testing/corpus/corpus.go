// Package corpus finds the real addons that some tests and the benchmark read.
// They are other projects' files, and so are kept outside this one.
package corpus

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Find returns the directory that CHANNELD_CORPUS names.
func Find() (string, error) {
	dir := os.Getenv("CHANNELD_CORPUS")
	if _, err := os.Stat(dir); err != nil {
		return "", fmt.Errorf("there is no corpus of real addons; set CHANNELD_CORPUS: %w", err)
	}
	return dir, nil
}

// Glob returns the paths in the corpus that match, and skips the test if there is no corpus.
func Glob(t testing.TB, pattern string) []string {
	t.Helper()
	dir, err := Find()
	if err != nil {
		t.Skip(err)
	}
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if len(paths) == 0 {
		t.Fatalf("nothing in the corpus matches %s: %v", pattern, err)
	}
	return paths
}

// Plain fills dir with links that make the plain addons one channel. It leaves
// out kube-state-metrics, which kube-prometheus also declares.
func Plain(corpus, dir string) error {
	addons, err := os.ReadDir(filepath.Join(corpus, "plain"))
	for _, addon := range addons {
		if err == nil && addon.Name() != "kube-state-metrics" {
			err = os.Symlink(filepath.Join(corpus, "plain", addon.Name()), filepath.Join(dir, addon.Name()))
		}
	}
	return err
}

// Charts returns the directories of the real charts in CHANNELD_CHARTS.
func Charts() ([]string, error) {
	files, err := filepath.Glob(filepath.Join(os.Getenv("CHANNELD_CHARTS"), "*", "Chart.yaml"))
	if len(files) == 0 {
		return nil, errors.Join(errors.New("there are no real charts; set CHANNELD_CHARTS"), err)
	}
	for i, file := range files {
		files[i] = filepath.Dir(file)
	}
	return files, nil
}

// RequiredValues holds, as YAML, the values without which a real chart does not render or renders little.
var RequiredValues = map[string]string{
	"aws-load-balancer-controller": "{clusterName: test}",
	"cert-manager":                 "{crds: {enabled: true}}",
	"external-dns":                 "{policy: sync}",
}
