package applier

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/manifest"
)

// A controller such as cert-manager's injector may overwrite the caBundle of a manifest. channeld leaves the
// injected value until the manifest's own value changes. The live object cannot show such a change, because it
// holds the injected value. So each apply records digests of the manifest's values in an annotation.

const caBundleField = "caBundle"

// caBundle is one caBundle field of a manifest.
type caBundle struct {
	path  fieldDigest
	value string
}

// caBundles are all the caBundle fields of a manifest.
type caBundles []caBundle

// caBundlesIn finds the caBundle fields of an object at any depth. The keys of a ConfigMap or a Secret do not count.
func caBundlesIn(object map[string]any) (bundles caBundles) {
	visit := func(at fieldDigest, node any) {
		if value, isText := untyped.Map(node)[caBundleField].(string); isText {
			bundles = append(bundles, caBundle{at.child(caBundleField), value})
		}
	}
	visit(0, object)
	walkValues(withoutKeys(object, "data", "status"), 0, visit)
	return bundles
}

// String returns the value of [manifest.CABundlesAnnotation]: a list of PATH:VALUE, where both are digests.
// Clusters store this format, so it must not change.
func (bundles caBundles) String() string {
	entries := sets.New[string]()
	for _, bundle := range bundles {
		entries.Insert(bundle.entry())
	}
	return strings.Join(sets.List(entries), ",")
}

func (b caBundle) entryPrefix() string { return fmt.Sprintf("%08x:", uint32(b.path)) }
func (b caBundle) entry() string       { return b.entryPrefix() + manifest.Hash(b.value)[:12] }

// changedSince returns the bundles that are to replace an injected value, given the annotation of the last apply.
func (bundles caBundles) changedSince(annotation string) (changed caBundles) {
	recorded := manifest.SplitList(annotation)
	for _, bundle := range bundles {
		content := bundle.content()
		// A blank value only makes room for the injector.
		if len(bytes.TrimSpace(content)) == 0 || slices.Contains(recorded, bundle.entry()) {
			continue
		}
		hasSamePath := func(entry string) bool { return strings.HasPrefix(entry, bundle.entryPrefix()) }
		// If nothing is recorded for the field, the field is new or an older channeld has applied the object.
		// A certificate then counts as changed, and any other text as a placeholder.
		if slices.ContainsFunc(recorded, hasSamePath) || bytes.Contains(content, []byte("-----BEGIN CERTIFICATE-----")) {
			changed = append(changed, bundle)
		}
	}
	return changed
}

// content decodes the value. Kubernetes' own kinds hold base64, but some custom resources hold plain PEM.
func (b caBundle) content() []byte {
	if decoded, err := base64.StdEncoding.DecodeString(b.value); err == nil {
		return decoded
	}
	return []byte(b.value)
}

// include reports whether a field of an object is one of the bundles.
func (bundles caBundles) include(object map[string]any, field fieldpath.Path) bool {
	digests := digestsAlong(object, field)
	value := untyped.Text(valueAt(object, field))
	return len(digests) == len(field) && slices.Contains(bundles, caBundle{digests[len(digests)-1], value})
}
