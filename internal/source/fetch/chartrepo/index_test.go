package chartrepo

import "testing"

func FuzzIndex(f *testing.F) {
	f.Add([]byte(`apiVersion: v1
entries:
  a:
  - version: 1.0.0
    urls: [a.tgz]
  b:
  - version: 2.0.0
generated: now
`))
	f.Add([]byte(`{"entries": {"a": [{"version": "1.0.0", "urls": ["a.tgz"]}]}}`))
	f.Fuzz(func(t *testing.T, index []byte) {
		if found, err := findVersion(index, "a", "1.0.0"); err == nil && len(found.URLs) == 0 {
			t.Error("a version has no URL")
		}
	})
}
