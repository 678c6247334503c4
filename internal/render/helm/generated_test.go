package helm

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/helm/engine"
	"channeld.io/channeld/pkg/manifest"
)

type byKey = map[string]json.RawMessage

func TestGeneratedValuesSurviveInTheirSecret(t *testing.T) {
	values := generatedValues{Values: byKey{"a": []byte(`"b"`)}, Homes: homes{"a": {"c"}}, Retired: []string{"d"}}
	secret, err := values.secret(&render.Chart{Path: "web", Key: "shop/front"})
	if err != nil {
		t.Fatal(err)
	}
	live := secret.Unstructured()
	// Clusters store this name and this text, so they must never change.
	const wantText = `{"values":{"a":"b"},"homes":{"a":["c"]},"retired":["d"]}`
	text := decode(untyped.Text(live.Object, "data", "draws"))
	if secret.Name != "channeld-draws-front" || text != wantText {
		t.Errorf("Secret %s holds %s", secret.Name, text)
	}
	if diff := cmp.Diff(values, generatedIn(live)); diff != "" {
		t.Error(diff)
	}
	live.Object["data"] = map[string]any{"draws": "e30geA=="}
	if !generatedIn(live).missing() {
		t.Error("a damaged Secret gives values")
	}
}

func TestAStoredValueWinsOverANewValue(t *testing.T) {
	stored := generatedValues{Values: byKey{"a": []byte("1")}, Homes: homes{"a": {"x"}}}
	fresh := generatedValues{Values: byKey{"a": []byte("2"), "b": []byte("2")}, Homes: homes{"a": {"y"}}}
	want := generatedValues{Values: byKey{"a": []byte("1"), "b": []byte("2")}, Homes: homes{"a": {"x", "y"}}}
	if diff := cmp.Diff(want, stored.over(fresh)); diff != "" {
		t.Error(diff)
	}
}

func certificate(t *testing.T, from time.Time, life time.Duration) json.RawMessage {
	t.Helper()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{NotBefore: from, NotAfter: from.Add(life)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	encoded, err := json.Marshal(engine.Certificate{Cert: string(text)})
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestRenewalRetiresTheDueCertificatesOrElseAllAndKeepsPasswords(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	values := generatedValues{Values: byKey{
		"password": []byte(`"a"`),
		"short":    certificate(t, start, 3*time.Hour),
		"long":     certificate(t, start, 300*time.Hour),
	}}
	for age, want := range map[time.Duration][]string{time.Hour: {"password"}, 2 * time.Hour: {"long", "password"}} {
		// The Secret in the cluster still has the old certificates, and must not bring them back.
		kept := values.over(values.retiring(start.Add(age)))
		if diff := cmp.Diff(want, slices.Sorted(maps.Keys(kept.Values))); diff != "" {
			t.Errorf("after %s: %s", age, diff)
		}
	}
}

func TestALookedUpSecretKeepsNoValueInTheRunWithPlaceholders(t *testing.T) {
	secret := &unstructured.Unstructured{Object: map[string]any{
		"data": map[string]any{"a": base64.StdEncoding.EncodeToString([]byte("hunter2"))},
	}}
	secret.SetAnnotations(map[string]string{"copy": "hunter2"})
	usePlaceholders(manifest.Secret, secret)
	value := decode(untyped.Text(secret.Object, "data", "a"))
	if value != manifest.Placeholder("hunter2") || len(secret.GetAnnotations()) > 0 {
		t.Errorf("got %v", secret.Object)
	}
}
