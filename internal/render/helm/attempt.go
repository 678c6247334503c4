package helm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/render/helm/engine"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// setting holds everything that decides which answers a template gets.
type setting struct {
	cluster *Cluster
	shared  *SharedValues
	request engine.Request
	// needsStoredValues is set for a release that may depend on values which it has generated earlier.
	needsStoredValues bool
	// hidden lists objects that lookup must not find.
	hidden []manifest.ID
	// assigned maps a call to the key of the stored value that the call gets, if the two differ.
	assigned map[string]string
	// probed holds the fields that the result of each call goes into, if a probe was needed.
	probed homes
	// isProbe is set for a run that generates all texts anew, only to see where they go.
	isProbe bool
}

func (s setting) keyOf(call string) string { return cmp.Or(s.assigned[call], call) }

// attempt is one run of the engine.
type attempt struct {
	setting
	objects []*manifest.Object
	err     error
	// answers holds a digest of each answer, to tell later whether another run would differ.
	answers   map[engine.Question][sha256.Size]byte
	generated map[string]json.RawMessage
	sensitive bool
	// foundOwn lists the objects that lookup has found and that came from this chart.
	foundOwn []manifest.ID
	// foundValues holds the digests of the values in the Secrets that lookup has found.
	foundValues []string
	// lookedUp becomes spec.Release.LookedUp.
	lookedUp map[manifest.ID]string
	// missed names the Secrets that lookup has not found.
	missed []string
}

func (s setting) run(ctx context.Context) (*attempt, error) {
	a := &attempt{setting: s, generated: map[string]json.RawMessage{}}
	a.answers = map[engine.Question][sha256.Size]byte{}
	result, err := engine.Render(ctx, s.request, func(question engine.Question) ([]byte, error) {
		data, err := a.answer(ctx, question)
		a.answers[question] = sha256.Sum256(data)
		return data, err
	})
	if err != nil {
		return nil, err
	}
	a.objects, a.err = parse(result)
	for call, value := range result.Generated {
		a.generated[s.keyOf(call)] = value
		a.answers[engine.Question{Topic: engine.Generated, Name: call}] = sha256.Sum256(value)
	}
	return a, nil
}

func (a *attempt) answer(ctx context.Context, question engine.Question) ([]byte, error) {
	a.sensitive = a.sensitive || question.Topic == engine.Generated
	if a.cluster == nil && question.Topic == engine.Generated {
		return a.shared.get(a.request.Key, question.Name), nil
	} else if a.cluster == nil {
		return nil, nil
	}
	switch question.Topic {
	case engine.Serves:
		return a.serves(ctx, question.APIVersion)
	case engine.AllServed:
		return a.allServed(ctx)
	case engine.Lookup:
		return a.lookup(ctx, question)
	default:
		return a.storedValue(ctx, question.Name)
	}
}

// serves fails for an API group that does not answer. If it answered no, the chart would leave
// out objects, and channeld would prune them.
func (a *attempt) serves(ctx context.Context, version string) ([]byte, error) {
	group, _, _ := strings.Cut(version, "/")
	if group == "v1" {
		group = ""
	}
	catalog, err := a.cluster.Reader.Catalog(ctx, group)
	switch {
	case err != nil:
		return nil, err
	case catalog.Versions().Has(version):
		return []byte("true"), nil
	case slices.Contains(catalog.Silent(), group):
		return nil, fmt.Errorf("it asks whether %s is served, and %w", version, cluster.SilentGroup(group))
	}
	return nil, nil
}

func (a *attempt) allServed(ctx context.Context) ([]byte, error) {
	catalog, err := a.cluster.Reader.Catalog(ctx, live.AnyGroup)
	if err != nil {
		return nil, err
	}
	if silent := catalog.Silent(); len(silent) > 0 {
		return nil, fmt.Errorf("it asks for all that is served, and %w", cluster.SilentGroup(silent[0]))
	}
	return json.Marshal(sets.List(catalog.Versions()))
}

func (a *attempt) lookup(ctx context.Context, question engine.Question) ([]byte, error) {
	kind := schema.FromAPIVersionAndKind(question.APIVersion, question.Kind)
	id := manifest.NewID(kind.GroupKind(), question.Namespace, question.Name)
	objects, err := a.cluster.Reader.Read(ctx, id, kind.Version)
	if err != nil {
		return nil, fmt.Errorf("lookup of a %s: %w", kind.Kind, err)
	}
	items := []map[string]any{}
	for _, object := range objects {
		shown, err := a.show(ctx, kind.GroupKind(), object.DeepCopy())
		if err != nil {
			return nil, err
		}
		if shown != nil {
			items = append(items, shown.Object)
		}
	}
	switch {
	case question.Name == "":
		return json.Marshal(map[string]any{"apiVersion": question.APIVersion, "kind": kind.Kind + "List", "items": items})
	case len(items) == 0:
		if kind.GroupKind() == manifest.Secret {
			a.missed = append(a.missed, question.Name)
		}
		return nil, nil
	}
	return json.Marshal(items[0])
}

// show returns an object as a template may see it, or nil if the object is hidden.
func (a *attempt) show(
	ctx context.Context, kind schema.GroupKind, object *unstructured.Unstructured,
) (*unstructured.Unstructured, error) {
	summary := cluster.Describe(kind, object)
	if slices.Contains(a.hidden, summary.ID) {
		return nil, nil
	}
	isFrom := func(dir string) bool { return strings.HasPrefix(summary.Marks().File, path.Join(a.request.Path, dir)) }
	isOwn := isFrom("templates") || isFrom("charts")
	if isOwn {
		a.foundOwn = append(a.foundOwn, summary.ID)
		if a.lookedUp == nil {
			a.lookedUp = map[manifest.ID]string{}
		}
		a.lookedUp[summary.ID] = spec.ContentDigest(object)
	}
	// These fields change at every write, so the chart would be rendered again after every write.
	object.SetManagedFields(nil)
	object.SetResourceVersion("")
	if kind != manifest.Secret && summary.Annotations[manifest.SensitiveAnnotation] == "" {
		return object, nil
	}
	a.sensitive = true
	var values []string
	for _, value := range untyped.Map(object.Object, "data") {
		values = append(values, manifest.Hash(decode(value)))
	}
	a.foundValues = append(a.foundValues, values...)
	// A chart that keeps its certificate by lookup would never take a new certificate,
	// so a Secret with a retired certificate is hidden.
	if isOwn && a.needsStoredValues {
		stored, err := a.cluster.generatedOf(ctx, a.request.Key)
		if err != nil || slices.ContainsFunc(values, stored.isRetired) {
			return nil, err
		}
	}
	if a.request.Placeholders {
		usePlaceholders(kind, object)
	}
	return object, nil
}

func decode(value any) string {
	// Invalid base64 does no harm here, because the result is only compared or replaced.
	decoded, _ := base64.StdEncoding.DecodeString(untyped.Text(value))
	return string(decoded)
}

func usePlaceholders(kind schema.GroupKind, object *unstructured.Unstructured) {
	if kind != manifest.Secret {
		replace := func(value, _ any) any { return manifest.Placeholder(fmt.Sprint(value)) }
		manifest.EditSensitive(object.Object, nil, object.GetAnnotations()[manifest.SensitiveAnnotation], replace)
		return
	}
	object.SetAnnotations(nil) // Tools such as kubectl keep a whole copy of the Secret in an annotation.
	data := untyped.Map(object.Object, "data")
	for key, value := range data {
		data[key] = base64.StdEncoding.EncodeToString([]byte(manifest.Placeholder(decode(value))))
	}
}

func (a *attempt) storedValue(ctx context.Context, call string) ([]byte, error) {
	stored, err := a.cluster.generatedOf(ctx, a.request.Key)
	if err != nil {
		return nil, err
	}
	if stored.missing() && a.needsStoredValues && !a.cluster.mayRedraw(a.request.Key) {
		return nil, errors.New(spec.GeneratedSecretMissing(generatedSecretID(a.request.Key)))
	}
	key := a.keyOf(call)
	if a.isProbe && trackedText(key, stored.Values[key]) != "" {
		return nil, nil
	}
	return stored.Values[key], nil
}
