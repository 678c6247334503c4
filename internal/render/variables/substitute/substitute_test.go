package substitute_test

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/render/variables/substitute"
)

func lookup(name string) (string, bool, error) {
	values := map[string]string{
		"A":     "a.b",
		"EMPTY": "",
		"ODD":   `${A}$$\n`,
		"N":     "3",
		"ZERO":  "004",
		"V":     "1.10",
		"T":     "true",
	}
	value, set := values[name]
	return value, set, nil
}

func TestOnlyVariablesChangeInAText(t *testing.T) {
	for text, want := range map[string]string{
		"${A}-${A}":               "a.b-a.b",
		"${EMPTY}":                "",
		"${ODD}":                  `${A}$$\n`,
		"${UNSET:=x} ${EMPTY:-y}": "x y",
		"${A:=x}":                 "a.b",
		"${UNSET:=}":              "",
		`${UNSET:=${A}\$$}`:       `a.b\$$`,
		"$${A} $$${A} $$$${A}":    "${A} $a.b $${A}",
		`$A $$ $(A) \$ ${1} ${}`:  `$A $$ $(A) \$ ${1} ${}`,
		"${A^^} ${A%.*} ${A/./-}": "A.B a a-b",
		"${UNSET}":                "error: variable UNSET is not set",
		"${UNSET^^}":              "error: variable UNSET is not set",
		"${A:?needed}":            "error: what follows a ${ is no variable",
		"${__field.name}":         "error: what follows a ${ is no variable",
		"${A":                     "error: what follows a ${ is no variable",
	} {
		got, err := substitute.Text(text, lookup)
		if err != nil {
			got = "error: " + err.Error()
		}
		if got != want && (err == nil || !strings.HasPrefix(got, want) || want == "") {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}

func TestAValueIsOfItsFieldsType(t *testing.T) {
	deployment := schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}
	tree := substitute.Tree{Lookup: lookup, TypeOf: func(path substitute.Path) (substitute.FieldType, error) {
		fieldType, _ := substitute.BuiltInType(deployment, path)
		return fieldType, nil
	}}
	for text, want := range map[string]string{
		`spec: {replicas: "${N}"}`:                              `spec: {replicas: 3}`,
		`spec: {paused: "${T}"}`:                                `spec: {paused: true}`,
		`spec: {replicas: "${ZERO}"}`:                           `spec: {replicas: "004"}`,
		`spec: {strategy: {rollingUpdate: {maxSurge: "${N}"}}}`: `spec: {strategy: {rollingUpdate: {maxSurge: 3}}}`,
		"metadata:\n    name: ${N}":                             "metadata:\n    name: \"3\"",
		"unknown: ${N}":                                         "unknown: 3",
		"unknown: '${N}'":                                       `unknown: "3"`,
		"unknown: ${V}":                                         `unknown: "1.10"`,
		"labels:\n    a: ${T}":                                  "labels:\n    a: \"true\"",
		"${N}: a":                                               `"3": a`,
		"a: &x $${A}\nb: *x":                                    "a: \"${A}\"\nb: \"${A}\"",
	} {
		var document yaml.Node
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			t.Fatal(err)
		}
		edited, err := tree.Substitute(document.Content[0])
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := yaml.Marshal(edited); strings.TrimSpace(string(got)) != want {
			t.Errorf("%s gives %s", text, got)
		}
	}
}

func FuzzProtectedTextComesBackAsItWas(f *testing.F) {
	f.Add("a ${A} $${A} $$${A} ${")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "\uF8FE") {
			t.Skip("that character is the protection")
		}
		if got, err := substitute.Text(string(substitute.Protect([]byte(text))), lookup); got != text || err != nil {
			t.Errorf("%q comes back as %q, %v", text, got, err)
		}
		if got, err := substitute.Text(text, lookup); !strings.Contains(text, "${") && (got != text || err != nil) {
			t.Errorf("%q, with no variable, becomes %q, %v", text, got, err)
		}
	})
}
