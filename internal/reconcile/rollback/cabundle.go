package rollback

import (
	"bytes"
	"encoding/json"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/manifest"
)

const caBundle = "caBundle"

// withCABundlesOf returns a good object with the authorities of a later version of it,
// since the certificates in the Secrets stay too.
func withCABundlesOf(later, good manifest.Saved) manifest.Saved {
	if !bytes.Contains(later.Manifest, []byte(caBundle)) {
		return good
	}
	var from, to any
	if utiljson.Unmarshal(later.Manifest, &from) != nil || utiljson.Unmarshal(good.Manifest, &to) != nil {
		return good
	}
	if copied := copyCABundles(from, to); len(copied) > 0 {
		slices.Sort(copied)
		good.Manifest, _ = json.Marshal(to) // it has come from JSON
		good.Digest = manifest.Hash(append(copied, good.Digest)...)
	}
	return good
}

// copyCABundles returns those that it has changed.
func copyCABundles(from, to any) (copied []string) {
	switch to := to.(type) {
	case map[string]any:
		fields, _ := from.(map[string]any)
		if bundle, found := fields[caBundle].(string); found && to[caBundle] != bundle {
			to[caBundle], copied = bundle, []string{bundle}
		}
		for key, child := range to {
			copied = append(copied, copyCABundles(fields[key], child)...)
		}
	case []any:
		items, _ := from.([]any)
		for _, item := range to {
			// A webhook that has been renamed still has the same server.
			hasSameName := func(other any) bool { return untyped.Name(other) == untyped.Name(item) }
			if at := slices.IndexFunc(items, hasSameName); len(items) > 0 {
				copied = append(copied, copyCABundles(items[max(at, 0)], item)...)
			}
		}
	}
	return copied
}
