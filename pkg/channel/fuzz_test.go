package channel_test

import (
	"context"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

const (
	usesVariable = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  a: ${A}\n"
	secretValue  = "s3cr3t-marked"
)

func oneFile(name, text string) fstest.MapFS {
	return fstest.MapFS{name: {Data: []byte(text)}}
}

func FuzzAValueStaysInItsField(f *testing.F) {
	f.Add("a\nb: c")
	f.Add("004")
	f.Add("${A} $${A} \"'#")
	f.Fuzz(func(t *testing.T, value string) {
		if !utf8.ValidString(value) {
			t.Skip("JSON cannot hold it")
		}
		options := channel.Options{Variables: &spec.Variables{Values: map[string]string{"A": value}}}
		c, err := channel.Load(t.Context(), oneFile("a.yaml", usesVariable), ".", options)
		if err != nil || c.Err() != nil {
			t.Fatal(describe(c, err))
		}
		data, _ := c.Declarations(nil, "default")[0].Unstructured().Object["data"].(map[string]any)
		if len(data) != 1 || data["a"] != value {
			t.Errorf("%q has become %q", value, data)
		}
	})
}

func FuzzVariableFile(f *testing.F) {
	f.Add("# a\nexport A='b'\nB=c\n")
	f.Add("A: b\nB: 3\n")
	f.Add("apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {A: b}\n")
	f.Fuzz(func(t *testing.T, text string) {
		variables := &spec.Variables{Files: oneFile("vars", text), From: []spec.VariableSource{{File: "vars"}}}
		sameTwice(t, oneFile("a.yaml", usesVariable), channel.Options{Variables: variables})
	})
}

func FuzzKustomization(f *testing.F) {
	f.Add(splitHeader + `resources: [a, b.yaml]
namePrefix: ${A}
patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}'}]
`)
	f.Add("secretGenerator: [{name: a, literals: [a=b]}]\nhelmCharts: [{name: a, valuesInline: {a: '${A}'}}]\n")
	f.Fuzz(func(t *testing.T, text string) {
		files := fstest.MapFS{
			"kustomization.yaml":   {Data: []byte(text)},
			"a/kustomization.yaml": {Data: []byte("resources: [a.yaml]")},
			"a/a.yaml":             {Data: []byte(usesVariable)},
			"b.yaml":               {Data: []byte(cm("b"))},
		}
		sameTwice(t, files, channel.Options{Variables: &spec.Variables{Values: map[string]string{"A": "a"}}})
	})
}

// Whoever holds the key can encrypt anything, so the plain text need not have the shape of the ciphertext.
func FuzzNoErrorQuotesADecryptedValue(f *testing.F) {
	const encrypted = `apiVersion: v1
kind: ConfigMap
metadata: {name: a}
data:
  a: ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]
sops:
  mac: ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]
  version: 3.9.0
`
	f.Add("", "")
	f.Add("[", "${A}]")
	f.Add("*", "")
	f.Fuzz(func(t *testing.T, before, after string) {
		if strings.ContainsAny(before+after, "\n\r\u0085\u2028\u2029") {
			t.Skip("sops would indent another line")
		}
		plain := strings.Replace(usesVariable, "${A}", before+secretValue+after, 1)
		decrypt := func(context.Context, manifest.SOPSFormat, []byte) ([]byte, error) { return []byte(plain), nil }
		options := channel.Options{Decrypt: decrypt, Variables: &spec.Variables{}}
		if told := sameTwice(t, oneFile("a.yaml", encrypted), options); strings.Contains(told, secretValue) {
			t.Error(told)
		}
	})
}

// sameTwice returns how two loads of the same files have ended, and fails if they disagree.
func sameTwice(t *testing.T, files fstest.MapFS, options channel.Options) string {
	first := describe(channel.Load(t.Context(), files, ".", options))
	second := describe(channel.Load(t.Context(), files, ".", options))
	if first != second {
		t.Fatalf("first %s, then %s", first, second)
	}
	return first
}
