package manifest_test

import (
	"strings"
	"testing"

	"channeld.io/channeld/pkg/manifest"
)

func TestSensitivePathsAreWhereTwoRendersDiffer(t *testing.T) {
	parse := func(kind, body string) *manifest.Object {
		objects, err := manifest.Parse("a.yaml", []byte("apiVersion: v1\nkind: "+kind+"\nmetadata: {name: a}\n"+body))
		if err != nil {
			t.Fatal(err)
		}
		return objects[0]
	}
	for name, test := range map[string]struct{ kind, body, want string }{
		"nowhere":                {"ConfigMap", "data: {a: b}", ""},
		"a value":                {"ConfigMap", "data: {a: VALUE, b: c}", "data.a"},
		"a key with a dot":       {"ConfigMap", "data: {a.txt: VALUE}", `data["a.txt"]`},
		"a key that is a value":  {"ConfigMap", "data: {VALUE: b}", "data"},
		"a Secret's data":        {"Secret", "stringData: {a: VALUE}", ""},
		"an item with a name":    {"Pod", "spec: {env: [{name: A, value: VALUE}, {name: B}]}", "spec.env[name=A].value"},
		"a list of texts":        {"Pod", "spec: {args: [a, VALUE]}", "spec.args"},
		"an item named by one":   {"Pod", "spec: {env: [{name: VALUE}]}", "spec.env"},
		"a key that has a comma": {"Pod", "spec: {a: {'b,c': VALUE}}", "spec.a"},
		"a key at the very top":  {"Pod", "VALUE: a", manifest.AllFields},
	} {
		object := parse(test.kind, strings.ReplaceAll(test.body, "VALUE", "hunter"))
		fromPlaceholder := parse(test.kind, strings.ReplaceAll(test.body, "VALUE", manifest.Placeholder("hunter")))
		got := manifest.SensitivePaths(object, fromPlaceholder)
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAPlaceholderDiffersAndKeepsTheShape(t *testing.T) {
	for text, want := range map[string]string{"Ab-19": "xx-21", "YQ==": "xx==", "xX": "zz", "": "xxxx", "--": "--xxxx"} {
		if got := manifest.Placeholder(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestAnEncryptedFileIsKnownByItsContent(t *testing.T) {
	for _, test := range []struct {
		file, text string
		want       manifest.SOPSFormat
	}{
		{"a.txt", "a: ENC\nsops:\n  mac: ENC", manifest.SOPSYAML},
		{"a.json", `{"data": "ENC", "sops": {"mac": "ENC"}}`, manifest.SOPSJSON},
		{"key.pem", `{"data": "ENC", "sops": {"mac": "ENC"}}`, manifest.SOPSBinary},
		{"a", "A=ENC\nsops_mac=ENC", manifest.SOPSDotenv},
		{"a", "[db]\na = ENC\n[sops]\nmac = ENC", manifest.SOPSINI},
		{"quotes.yaml", "data:\n  file: |\n    sops:\n      mac: ENC", ""},
		{"a.yaml", "sops: {}", ""},
	} {
		got := manifest.Encryption(test.file, []byte(strings.ReplaceAll(test.text, "ENC", "ENC[AES256_GCM,data:x]")))
		if got != test.want {
			t.Errorf("%s: got %q, want %q", test.text, got, test.want)
		}
	}
}
