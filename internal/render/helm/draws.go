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

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/helm/engine"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// draws is what a release has drawn at random or from the clock. It is stored in
// clusters, as JSON in a Secret. No value is dropped for being unused: an option of the
// chart may be turned on again, and find its data locked with it.
type draws struct {
	Values map[string]json.RawMessage `json:"values"`
	Homes  homes                      `json:"homes,omitempty"`
	// Retired are digests of the certificates that have been drawn anew.
	Retired []string `json:"retired,omitempty"`
}

const drawsKey = "draws"

func drawsID(release manifest.ReleaseKey) manifest.ID {
	return manifest.NewID(manifest.Secret, release.Namespace(), "channeld-draws-"+record.NameFor(release.Name()))
}

// drawsIn returns none for a Secret that is damaged.
func drawsIn(secret *unstructured.Unstructured) (d draws) {
	data, _ := secret.Object["data"].(map[string]any)
	if json.Unmarshal([]byte(decode(data[drawsKey])), &d) != nil {
		return draws{}
	}
	return d
}

// secret returns the manifest that keeps the draws. It is applied like the release's other objects.
func (d draws) secret(chart *render.Chart) (*manifest.Object, error) {
	encoded, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	id := drawsID(chart.Key)
	text, err := json.Marshal(map[string]any{
		"apiVersion": "v1",
		"kind":       id.Kind,
		"metadata":   map[string]string{"name": id.Name},
		"type":       "channeld.io/draws",
		"data":       map[string][]byte{drawsKey: encoded},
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

func (d draws) missing() bool { return len(d.Values)+len(d.Retired) == 0 }

func (d draws) isRetired(digest string) bool { return slices.Contains(d.Retired, digest) }

// over returns the draws with those of other added, where they have none of their own.
func (d draws) over(other draws) draws {
	joined := draws{Values: map[string]json.RawMessage{}, Homes: d.Homes.with(other.Homes), Retired: slices.Concat(d.Retired, other.Retired)}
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

// pemOf returns "" for a value that is no certificate.
func pemOf(value json.RawMessage) string {
	var certificate engine.Certificate
	_ = json.Unmarshal(value, &certificate) // most are not
	return certificate.Cert
}

// certificates returns those among the draws, by the digests of their PEM.
func (d draws) certificates(include func(key, digest string) bool) map[string]spec.Certificate {
	found := map[string]spec.Certificate{}
	for key, value := range d.Values {
		text := pemOf(value)
		block, _ := pem.Decode([]byte(text))
		if block == nil || !include(key, manifest.Hash(text)) {
			continue
		}
		if parsed, err := x509.ParseCertificate(block.Bytes); err == nil {
			found[manifest.Hash(text)] = spec.Certificate{Template: engine.TemplateOf(key), NotBefore: parsed.NotBefore, NotAfter: parsed.NotAfter}
		}
	}
	return found
}

// retiring returns the draws without the certificates that are due or, if none is, without any.
func (d draws) retiring(now time.Time) draws {
	all := d.certificates(func(string, string) bool { return true })
	due := maps.Clone(all)
	maps.DeleteFunc(due, func(_ string, c spec.Certificate) bool { return now.Before(c.Due()) })
	if len(due) == 0 {
		due = all
	}
	return d.over(draws{Retired: slices.Collect(maps.Keys(due))})
}
