package manifest_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"channeld.io/channeld/pkg/manifest"
)

const (
	secret     = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n"
	ciphertext = "ENC[AES256_GCM,data:YQ==,type:str]"
)

func TestAKeyThatMayHoldASecretsValueIsRefusedUnseen(t *testing.T) {
	const badCharacters = "a.yaml:5: a key of a Secret has other characters"
	const noValue = "a.yaml:5: a key of a Secret has no value"
	for name, test := range map[string]struct{ text, want string }{
		"no space after a colon": {secret + "stringData: {password:hunter2}", badCharacters},
		"an equals sign":         {secret + "data: {password=hunter2: ''}", badCharacters},
		"a comma in a value":     {secret + "stringData: {password: a,hunter2}", noValue},
		"at the top":             {secret + "password hunter2: a", badCharacters},
		"in an annotation":       {secret + "  annotations: {password:hunter2}", badCharacters},
		"in a merge":             {secret + "stringData: {<<: {password:hunter2}}", badCharacters},
		"repeated":               {secret + "stringData: {a:hunter2, a:hunter2}", badCharacters},
		"a kind in lower case":   {strings.ToLower(secret) + "data: {password:hunter2}", badCharacters},
		"in a List": {
			"kind: List\nitems:\n- kind: Secret\n  apiVersion: v1\n  data: {password:hunter2}", badCharacters,
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := manifest.Parse("a.yaml", []byte(test.text))
			got := fmt.Sprint(err)
			if len(objects) > 0 || !strings.Contains(got, test.want) || strings.Contains(got, "hunter2") {
				t.Errorf("got %d objects and %s, want %q", len(objects), got, test.want)
			}
		})
	}
}

func TestWhatWasMeantToBeASecretIsSensitive(t *testing.T) {
	for fields, want := range map[string]bool{
		"apiVersion: v1, kind: Secret, stringData: {.dockerconfigjson: a, TLS_key-1: ''}": true,
		"apiVersion: v1, kind: secret, data: {a: YQ==}":                                   true,
		"apiVersion: v1, kind: Secert, data: {a: YQ==}":                                   true,
		"apiVersion: example.com/v1, kind: Vault, stringData: {a: b}":                     true,
		"apiVersion: example.com/v1, kind: Secret, spec: {'a b': c}":                      false,
		"apiVersion: v1, kind: ConfigMap, data: {a: b}":                                   false,
	} {
		objects, err := manifest.Parse("a.yaml", []byte("{metadata: {name: a, labels: {example.com/a: b}}, "+fields+"}"))
		if err != nil || objects[0].Sensitive != want {
			t.Errorf("%s gives %+v, %v", fields, objects, err)
		}
	}
}

func TestCiphertextNeverBecomesASecretsValue(t *testing.T) {
	for _, data := range []string{
		"stringData: {a: '" + ciphertext + "'}",
		"data: {a: '" + ciphertext + "'}",
		"data: {a: " + base64.StdEncoding.EncodeToString([]byte(ciphertext)) + "}",
	} {
		objects, err := manifest.Parse("a.yaml", []byte(secret+data))
		if len(objects) > 0 || !strings.Contains(fmt.Sprint(err), "encrypted with SOPS") {
			t.Errorf("%s gives %v", data, err)
		}
	}
}
