package manifest_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"channeld.io/channeld/pkg/manifest"
)

const (
	first  = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    héllo\n    world\n"
	second = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n"
	clean  = first + "---\n" + second

	firstJSON  = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"text":"h\u00e9llo\nworld\n"}}`
	secondJSON = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"}}`
)

func encoded(t *testing.T, file, text string) (all []string) {
	t.Helper()
	objects, err := manifest.Parse(file, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range objects {
		all = append(all, string(object.JSON())+object.Digest)
	}
	return all
}

func utf16(t *testing.T, order unicode.Endianness, text string) string {
	t.Helper()
	converted, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return converted
}

func TestEveryWayOfSavingGivesTheSameObjects(t *testing.T) {
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, text := range map[string]string{
		"a byte order mark":     "\uFEFF" + clean,
		"CRLF":                  crlf,
		"UTF-16 of PowerShell":  utf16(t, unicode.LittleEndian, crlf),
		"big-endian UTF-16":     utf16(t, unicode.BigEndian, clean),
		"files joined with cat": "\uFEFF" + first + "---\n\uFEFF" + second,
		"JSON in UTF-16":        utf16(t, unicode.LittleEndian, firstJSON+secondJSON),
		"separators":            "---\n---\n" + first + "--- # next\n# nothing\n---\n\n---\n" + second + "---\n",
		"end markers":           first + "...\n---\n" + second + "...\n",
		"anchors and merges": first + `---
<<: [{kind: ConfigMap}, {kind: Secret}]
apiVersion: &v v1
metadata: {<<: {name: x}, name: b}`,
		"a List":       `{"apiVersion":"v1","kind":"List","items":[` + firstJSON + "," + secondJSON + "]}",
		"a typed list": first + "---\napiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: b}",
		"nested and empty lists": "kind: List\nitems:\n- {kind: List, items: [" + firstJSON + "]}\n" +
			"- {kind: List, items: null}\n- " + secondJSON,
		"a JSON array":         "[\n\t" + firstJSON + ",\n\t" + secondJSON + "\n]",
		"a JSON stream":        firstJSON + "\n" + secondJSON + "\n",
		"JSON with separators": firstJSON + "\n---\n" + secondJSON,
		"saved from a cluster": first + "---\n" + second + `  uid: x
  resourceVersion: "4"
  creationTimestamp: 2030-01-01T00:00:00Z
  managedFields: [{manager: x}]
  ownerReferences: [{name: x}]
  labels: {channeld.io/channel: other}
  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{}'}
status: {}`,
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(encoded(t, "a.yaml", clean), encoded(t, "a.yaml", text)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestValuesKeepTheMeaningThatKubectlGivesThem(t *testing.T) {
	for value, want := range map[string]string{
		"yes":                  "true",
		"Off":                  "false",
		`"yes"`:                `"yes"`,
		"!!str 1":              `"1"`,
		"0644":                 "420",
		"0x10":                 "16",
		"1_000":                "1000",
		"1.50":                 "1.5",
		"1e3":                  "1000",
		"2030-01-01":           `"2030-01-01"`,
		"=":                    `"="`,
		"~":                    "null",
		"12345678901234567890": "12345678901234567890",
		"!!binary aGk=":        `"hi"`,
		"{on: a, 1.10: b}":     `{"1.10":"b","on":"a"}`,
	} {
		got := encoded(t, "a.yaml", "{apiVersion: a.io/v1, kind: A, metadata: {name: a}, spec: "+value+"}")[0]
		if !strings.Contains(got, `"spec":`+want+"}") {
			t.Errorf("%s gives %s, want %s", value, got, want)
		}
	}
}

func pod(container string) string {
	return `apiVersion: apps/v1
kind: Deployment
metadata: {name: a}
spec:
  template:
    spec:
      containers:
      - ` + container
}

func aliasBomb(leaf string) string {
	text := second + "l0: &l0 " + leaf + "\n"
	for i := 1; i < 12; i++ {
		text += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*l%d,", i-1), 10))
	}
	return text
}

func TestErrorsNameTheFileTheLineAndTheCause(t *testing.T) {
	for name, test := range map[string]struct{ text, want string }{
		"a repeated key":         {second + "  name: c\n", `a.yaml:5: key "name" is repeated`},
		"a repeated key in JSON": {"{\"kind\": \"A\",\n\"kind\": \"B\"}", `a.yaml:2: key "kind" is repeated`},
		"a repeated key after a list": {
			"kind: List\nitems: []\n" + second, `a.yaml:4: key "kind" is repeated: is a --- missing`,
		},
		"an unquoted label": {
			second + "  labels:\n    canary: true\n", `a.yaml:6: ConfigMap b: label "canary" is true, not a string: quote it`,
		},
		"an unquoted annotation": {second + "  annotations: {scrape: yes}", `annotation "scrape" is yes, not a string`},
		"an unquoted argument": {
			pod("args: [--version, 1.10]"), "a.yaml:8: Deployment a: args[1] is 1.10, not a string: quote it",
		},
		"an unquoted variable": {pod("env: [{name: PORT, value: 80}]"), `env "PORT" is 80, not a string`},
		"unquoted data":        {second + "data: {enabled: on}", `data "enabled" is on, not a string`},
		"an unquoted name": {
			"{apiVersion: v1, kind: Namespace, metadata: {name: 2030}}", "metadata.name is 2030, not a string",
		},
		"labels as a list":     {second + "  labels: [a=b]", "label: want a mapping"},
		"SOPS":                 {second + "sops: {mac: 'ENC[AES256_GCM]'}", "a.yaml: the file is encrypted with SOPS"},
		"a template":           {"{{- if .Values.on }}\n" + second, "Helm template, its chart needs a Chart.yaml"},
		"a templated value":    {second + "  namespace: {{ .Release.Namespace }}", "a.yaml:5: a key is not text"},
		"a stray separator":    {second + "---\ndata: {a: b}", "a.yaml:6: apiVersion is missing"},
		"generateName":         {"{apiVersion: v1, kind: Pod, metadata: {generateName: a-}}", "generateName"},
		"a slash in a name":    {"{apiVersion: v1, kind: Pod, metadata: {name: ../a}}", "may not contain '/'"},
		"a misspelt directive": {second + "  annotations: {channeld.io/prune: Keep}", `is "Keep": use keep or allow`},
		"an unknown directive": {second + "  annotations: {channeld.io/prnue: keep}", `"channeld.io/prnue" is none of`},
		"a bad field path":     {second + "  annotations: {channeld.io/ignore-fields: 'a[0]'}", `cannot read "[0]"`},
		"Latin-1":              {second + "# caf\xe9\n", "a.yaml:5: the text is not UTF-8"},
		"a tab":                {second + "\tnamespace: a\n", "indent with spaces, not tabs"},
		"a no-break space":     {"kind:\u00a0Pod\n" + second, "no-break spaces"},
		"a Markdown fence":     {"```yaml\n" + second + "```", "remove the Markdown fence"},
		"a merge conflict":     {second + "<<<<<<< HEAD\ndata: {}\n=======\n", "merge conflict"},
		"an alias bomb":        {aliasBomb("x"), "aliases expand to more than the limit of 32 MiB"},
		"an alias bomb of keys": {
			aliasBomb("{" + strings.Repeat("k", 1000) + ": v}"), "aliases expand to more than the limit",
		},
		"an alias that holds self": {second + "a: &a [*a]", "a.yaml:5: an alias is used inside its own anchor"},
		"deep nesting": {
			second + "a: " + strings.Repeat("[", 500) + strings.Repeat("]", 500), "nested more than the limit",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := manifest.Parse("a.yaml", []byte(test.text)); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}

func TestAFileThatIsNoManifestIsToldFromABrokenOne(t *testing.T) {
	for _, text := range []string{
		"controller:\n  kind: DaemonSet\n", `{"name": "package"}`, "404: Not Found", "<html></html>", "- op: add",
	} {
		if _, err := manifest.Parse("a.yaml", []byte(text)); !errors.Is(err, manifest.ErrNotManifest) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestNoErrorQuotesASecret(t *testing.T) {
	for _, body := range []string{
		"stringData: {a: 271828}",
		"stringData: {a: *p271828}",
		"stringData:\n  a: !p271828",
		"stringData:\n  a: &p271828",
		"stringData: {a: {p271828}}",
		"stringData: {a: !!int p271828}",
		"stringData: p271828",
		"data: {a: p271828!}",
		"stringData:\n  a: 'p271828",
		"stringData:\n  a: [p271828]",
	} {
		_, err := manifest.Parse("a.yaml", []byte("apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"+body))
		if err == nil || strings.Contains(err.Error(), "271828") {
			t.Errorf("%q gives %v", body, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		clean, firstJSON + secondJSON, pod("args: [1]"), "kind: List\nitems: [&a {kind: A}, *a]", "<<: {a: 1}\nkind: Secret",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, _ := manifest.Parse("a.yaml", data)
		for _, object := range objects {
			if !json.Valid(manifest.EscapeControls(object.JSON())) || object.Unstructured().GetName() == "" {
				t.Fatalf("%s is encoded as %s", object.ID, object.JSON())
			}
		}
	})
}

func FuzzParsePaths(f *testing.F) {
	f.Add(`spec.replicas, metadata.annotations["a.b/c"], a[name=b].c[*]`)
	f.Add(`spec.replicas, a[0]`)
	f.Fuzz(func(t *testing.T, text string) {
		paths, err := manifest.ParsePaths(text)
		want := len(manifest.SplitList(text))
		if err != nil {
			want = 0
		}
		if len(paths) != want {
			t.Fatalf("%q gives %v, %v", text, paths, err)
		}
		for _, path := range paths {
			again, err := manifest.ParsePaths(spell(path))
			if err != nil || len(again) != 1 || !slices.Equal(again[0], path) {
				t.Fatalf("%q gives %v, but that spelt out as %q gives %v, %v", text, path, spell(path), again, err)
			}
		}
	})
}

// spell writes a path with every name and value quoted.
func spell(path manifest.Path) string {
	var text strings.Builder
	for _, step := range path {
		switch {
		case step.Field != "":
			text.WriteString(`["` + step.Field + `"]`)
		case step.Key != "":
			text.WriteString("[" + step.Key + `="` + step.Value + `"]`)
		default:
			text.WriteString("[*]")
		}
	}
	return text.String()
}
