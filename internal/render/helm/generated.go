package helm

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/helm/engine"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// generatedValues holds the values that a release has generated at random or from the clock.
// Clusters store it as JSON in a Secret. An unused value is never dropped: an option of the chart
// may be turned on again, and its data may still be locked with that value.
type generatedValues struct {
	Values map[string]json.RawMessage `json:"values"`
	Homes  homes                      `json:"homes,omitempty"`
	// Retired holds the digests of the certificates that have been replaced.
	Retired []string `json:"retired,omitempty"`
}

const secretKey = "draws"

func generatedSecretID(release manifest.ReleaseKey) manifest.ID {
	return manifest.NewID(manifest.Secret, release.Namespace(), "channeld-draws-"+record.NameFor(release.Name()))
}

// generatedIn returns the values in a Secret. It returns no values if the Secret is damaged.
func generatedIn(secret *unstructured.Unstructured) (d generatedValues) {
	if json.Unmarshal([]byte(decode(untyped.Text(secret.Object, "data", secretKey))), &d) != nil {
		return generatedValues{}
	}
	return d
}

// secret returns the Secret that stores the values. The Secret is applied like the release's other objects.
func (d generatedValues) secret(chart *render.Chart) (*manifest.Object, error) {
	encoded, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	id := generatedSecretID(chart.Key)
	text, err := json.Marshal(map[string]any{
		"apiVersion": "v1",
		"kind":       id.Kind,
		"metadata":   map[string]string{"name": id.Name},
		"type":       "channeld.io/draws",
		"data":       map[string][]byte{secretKey: encoded},
	})
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Parse(path.Join(chart.Path, "(draws)"), text)
	if err != nil {
		return nil, fmt.Errorf("keeping what the chart has drawn: %w", err)
	}
	objects[0].Position.Line = 0
	return objects[0].InRelease(chart.Key), nil
}

func (d generatedValues) missing() bool { return len(d.Values)+len(d.Retired) == 0 }

func (d generatedValues) isRetired(digest string) bool { return slices.Contains(d.Retired, digest) }

// over merges two sets of values. Where both have a key, d wins. Retired certificates are dropped.
func (d generatedValues) over(other generatedValues) generatedValues {
	joined := generatedValues{
		Values:  map[string]json.RawMessage{},
		Homes:   d.Homes.with(other.Homes),
		Retired: slices.Concat(d.Retired, other.Retired),
	}
	slices.Sort(joined.Retired)
	joined.Retired = slices.Compact(joined.Retired)
	for _, values := range []map[string]json.RawMessage{other.Values, d.Values} {
		for key, value := range values {
			if len(joined.Retired) == 0 || !joined.isRetired(manifest.Hash(pemOf(value))) {
				joined.Values[key] = value
			}
		}
	}
	return joined
}

// pemOf returns "" for a value that is not a certificate.
func pemOf(value json.RawMessage) string {
	var certificate engine.Certificate
	_ = json.Unmarshal(value, &certificate) // Most values are not certificates.
	return certificate.Cert
}

// certificates returns the certificates among the values, keyed by the digest of their PEM text.
func (d generatedValues) certificates(include func(key, digest string) bool) map[string]spec.Certificate {
	found := map[string]spec.Certificate{}
	for key, value := range d.Values {
		text := pemOf(value)
		block, _ := pem.Decode([]byte(text))
		if block == nil || !include(key, manifest.Hash(text)) {
			continue
		}
		if parsed, err := x509.ParseCertificate(block.Bytes); err == nil {
			found[manifest.Hash(text)] = spec.Certificate{
				Template:  engine.TemplateOf(key),
				NotBefore: parsed.NotBefore,
				NotAfter:  parsed.NotAfter,
			}
		}
	}
	return found
}

// retiring returns the values without the certificates that are due for renewal. If no
// certificate is due, it retires all certificates.
func (d generatedValues) retiring(now time.Time) generatedValues {
	all := d.certificates(func(string, string) bool { return true })
	due := maps.Clone(all)
	maps.DeleteFunc(due, func(_ string, c spec.Certificate) bool { return now.Before(c.Due()) })
	if len(due) == 0 {
		due = all
	}
	return d.over(generatedValues{Retired: slices.Collect(maps.Keys(due))})
}
