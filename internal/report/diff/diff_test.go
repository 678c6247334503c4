package diff_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/report/diff"
	"channeld.io/channeld/pkg/manifest"
)

// object parses the fields of an object. It returns nil if there are no fields.
func object(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	if fields == "" {
		return nil
	}
	var u unstructured.Unstructured
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &u.Object); err != nil {
		t.Fatal(err)
	}
	return &u
}

// unified returns the diff, and its changed lines without their indentation.
func unified(t *testing.T, sensitive bool, before, after string) (whole, changes string) {
	t.Helper()
	whole, err := diff.Unified(&manifest.Object{Sensitive: sensitive}, object(t, before), object(t, after))
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for line := range strings.Lines(whole) {
		isHeader := strings.HasPrefix(line, "---") || strings.HasPrefix(line, "+++")
		if !isHeader && (line[0] == '-' || line[0] == '+') {
			lines = append(lines, line[:1]+strings.TrimSpace(line[1:]))
		}
	}
	return whole, strings.Join(lines, " ")
}

func TestASecretsDiffShowsWhichKeysChangeAndNoValue(t *testing.T) {
	for name, test := range map[string]struct{ before, after, want string }{
		"created":   {"", "data: {a: hunter2}", "+data: +a: '***'"},
		"unchanged": {"data: {a: hunter2}", "data: {a: hunter2}", ""},
		"changed": {
			"data: {a: hunter1, b: hunter3}",
			"data: {a: hunter2, b: hunter3}",
			"-a: '*** (before)' +a: '*** (after)'",
		},
		"a key is renamed":  {"data: {a: hunter2}", "data: {b: hunter2}", "-a: '***' +b: '***'"},
		"stringData":        {"", "stringData: {a: hunter2}", "+stringData: +a: '***'"},
		"a nested value":    {"", "data: {a: {b: hunter2}}", "+data: +a: '***'"},
		"data that is text": {"", "data: hunter2", "+data: '***'"},
		"a misspelt field":  {"", "stringdata: {a: hunter2}", "+stringdata: '***'"},
		"wrong indentation": {"", "metadata: {stringData: {a: hunter2}}", "+metadata: +stringData: '***'"},
		"another tool's copy": {
			"metadata: {annotations: {copy: hunter1}}",
			"metadata: {annotations: {copy: hunter2}}",
			"-copy: '*** (before)' +copy: '*** (after)'",
		},
		"kubectl's copy": {
			"metadata: {annotations: {" + manifest.LastAppliedAnnotation + ": hunter2}}",
			"metadata: {}", "",
		},
		"our own annotation": {
			"",
			"metadata: {annotations: {channeld.io/prune: keep}}",
			"+metadata: +annotations: +channeld.io/prune: keep",
		},
		"fields that are open": {"", "type: Opaque, immutable: true", "+immutable: true +type: Opaque"},
	} {
		t.Run(name, func(t *testing.T) {
			whole, changes := unified(t, true, test.before, test.after)
			if changes != test.want || strings.Contains(whole, "hunter") {
				t.Errorf("got\n%s\nwant %s", whole, test.want)
			}
		})
	}
}

func TestADiffShowsContentAndNoBookkeeping(t *testing.T) {
	const before = `metadata: {name: a, uid: '1', resourceVersion: '1', labels: {channeld.io/addon: a},
  annotations: {channeld.io/hash: a}}, status: {a: b}, data: {a: old}`
	for after, want := range map[string]string{
		"metadata: {name: a}, data: {a: old}": "",
		"metadata: {name: a}, data: {a: new}": "-a: old +a: new",
	} {
		if whole, changes := unified(t, false, before, after); changes != want {
			t.Errorf("got\n%s\nwant %s", whole, want)
		}
	}
}

func TestChangedFieldsAreNamedTwoLevelsDeep(t *testing.T) {
	before := object(t, "type: a, spec: {same: 1, gone: 1, deep: {a: 1}}, status: {a: 1}")
	after := object(t, "type: b, spec: {same: 1, deep: {a: 2}}, data: {a: b}")
	got := diff.Fields(before, after)
	if want := []string{"data.a", "spec.deep", "spec.gone", "type"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestASensitiveValueIsMaskedUnderItsOldNameToo(t *testing.T) {
	declared := &manifest.Object{Annotations: map[string]string{manifest.SensitiveAnnotation: "data.new"}}
	live := object(t, "data: {old: 'db://hunter2@host', open: text}")
	got, err := diff.Unified(declared, live, object(t, "data: {new: hunter2}"))
	if err != nil || strings.Contains(got, "hunter2") || !strings.Contains(got, "open: text") {
		t.Errorf("got %v and\n%s", err, got)
	}
}
