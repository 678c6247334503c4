package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/internal/testing/corpus"
	"channeld.io/channeld/pkg/manifest"
)

// asRead returns the objects in kubectl's output, keyed by name, in the form that
// both programs would send. It shares no code with the parser under test.
func asRead(t *testing.T, stream string) map[string]map[string]any {
	t.Helper()
	objects := map[string]map[string]any{}
	for decoder := json.NewDecoder(strings.NewReader(stream)); decoder.More(); {
		var fields map[string]any
		must(t, decoder.Decode(&fields))
		u := unstructured.Unstructured{Object: fields}
		plain, _, _ := unstructured.NestedStringMap(fields, "stringData")
		for key, value := range plain {
			must(t, unstructured.SetNestedField(fields, base64.StdEncoding.EncodeToString([]byte(value)), "data", key))
		}
		delete(fields, "stringData")
		unstructured.RemoveNestedField(fields, "metadata", "creationTimestamp")
		unstructured.RemoveNestedField(fields, "metadata", "resourceVersion")
		for _, field := range []string{"labels", "annotations"} {
			if entries, _, _ := unstructured.NestedMap(fields, "metadata", field); len(entries) == 0 {
				unstructured.RemoveNestedField(fields, "metadata", field)
			}
		}
		objects[fmt.Sprint(len(objects), u.GetKind(), u.GetName())] = fields
	}
	return objects
}

func runKubectl(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), kubectl, args...)
	command.Env, command.Stdin = append(os.Environ(), "KUBECONFIG="+shared.Kubeconfig), strings.NewReader(stdin)
	text, err := command.Output()
	must(t, err)
	return string(text)
}

// readByKubectl has kubectl read files and print them, with no change and no request.
func readByKubectl(t *testing.T, stdin string, files ...string) map[string]map[string]any {
	t.Helper()
	printed := runKubectl(t, stdin, "label", "--local", "-o", "json", "no-such-label-", "-f", strings.Join(files, ","))
	return asRead(t, printed)
}

func readByUs(t *testing.T, objects []*manifest.Object) map[string]map[string]any {
	t.Helper()
	var stream strings.Builder
	for _, object := range objects {
		stream.Write(object.JSON())
	}
	return asRead(t, stream.String())
}

func TestCorpusIsReadAsKubectlReadsItHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	var names []string
	paths := slices.Concat(corpus.Glob(t, "kops/*/*/*.yaml"), corpus.Glob(t, "plain"), corpus.Glob(t, "upgrades"))
	for _, dir := range paths {
		must(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && entry.Name() != "kustomization.yaml" {
				names = append(names, name)
			}
			return err
		}))
	}
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for form, save := range map[string]func(string) string{
		"as it is":         func(text string) string { return text },
		"Notepad":          func(text string) string { return "\uFEFF" + crlf(text) },
		"no final newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
		"PowerShell": func(text string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(text))
			return encoded
		},
	} {
		if !*soak && form != "PowerShell" {
			continue
		}
		var copies []string
		var objects []*manifest.Object
		dir := t.TempDir()
		for i, name := range names {
			text, err := os.ReadFile(name)
			must(t, err)
			copies = append(copies, fmt.Sprintf("%s/%d.yaml", dir, i))
			writeFile(t, copies[i], save(string(text)))
			parsed, err := manifest.Parse(name, []byte(save(string(text))))
			must(t, err)
			objects = append(objects, parsed...)
		}
		if theirs, ours := readByKubectl(t, "", copies...), readByUs(t, objects); !reflect.DeepEqual(theirs, ours) {
			t.Errorf("%s: %.3000s", form, cmp.Diff(theirs, ours))
		}
		t.Logf("%s: %d objects in %d files", form, len(objects), len(names))
	}
}

func TestCorpusKustomizationsGiveWhatKustomizeBuilds(t *testing.T) {
	t.Parallel()
	for _, dir := range append(corpus.Glob(t, "kustomize/*/overlays/*"), corpus.Glob(t, "plain/kube-state-metrics")...) {
		built := readByKubectl(t, runKubectl(t, "", "kustomize", dir), "-")
		if diff := cmp.Diff(built, readByUs(t, load(t, dir).Addons[0].Objects)); diff != "" || len(built) == 0 {
			t.Errorf("%s: %s", dir, diff)
		}
	}
}
