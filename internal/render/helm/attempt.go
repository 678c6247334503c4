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

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/render/helm/engine"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// setting is all that decides what a template is told.
type setting struct {
	cluster *Cluster
	shared  *SharedDraws
	request engine.Request
	// mustHaveDrawn is set for a release that may depend on values which it has drawn before.
	mustHaveDrawn bool
	// hidden are objects that lookup does not find.
	hidden []manifest.ID
	// assigned holds the calls that get another draw than the one with their own key.
	assigned map[string]string
	// probed is where each call's result goes, if that has had to be found out. A probe
	// does so by having all texts drawn anew.
	probed  homes
	isProbe bool
}

func (s setting) keyOf(call string) string { return cmp.Or(s.assigned[call], call) }

// attempt is one run of the engine.
type attempt struct {
	setting
	objects []*manifest.Object
	err     error
	// answers holds a digest of each, by which to tell whether another run would differ.
	answers   map[engine.Question][sha256.Size]byte
	draws     map[string]json.RawMessage
	sensitive bool
	// foundOwn are the objects that lookup has found and this chart had declared, and
	// foundValues digests of the values in the Secrets that it has found.
	foundOwn    []manifest.ID
	foundValues []string
	// lookedUp is spec.Release.LookedUp, and missed are the Secrets that lookup has not found.
	lookedUp map[manifest.ID]string
	missed   []string
}

func (s setting) run(ctx context.Context) (*attempt, error) {
	a := &attempt{setting: s, answers: map[engine.Question][sha256.Size]byte{}, draws: map[string]json.RawMessage{}}
	result, err := engine.Render(ctx, s.request, func(question engine.Question) ([]byte, error) {
		data, err := a.answer(ctx, question)
		a.answers[question] = sha256.Sum256(data)
		return data, err
	})
	if err != nil {
		return nil, err
	}
	a.objects, a.err = parse(result)
	for call, value := range result.Draws {
		a.draws[s.keyOf(call)] = value
		a.answers[engine.Question{Topic: engine.Draw, Name: call}] = sha256.Sum256(value)
	}
	return a, nil
}

func (a *attempt) answer(ctx context.Context, question engine.Question) ([]byte, error) {
	a.sensitive = a.sensitive || question.Topic == engine.Draw
	if a.cluster == nil && question.Topic == engine.Draw {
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
		return a.drawn(ctx, question.Name)
	}
}

// serves fails for a group that does not answer: to say no would have objects pruned.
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
	objects, err := a.cluster.Reader.Read(ctx, manifest.NewID(kind.GroupKind(), question.Namespace, question.Name), kind.Version)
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

// show returns an object as a template gets to see it, or nil.
func (a *attempt) show(ctx context.Context, kind schema.GroupKind, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	summary := cluster.Describe(kind, object)
	if slices.Contains(a.hidden, summary.ID) {
		return nil, nil
	}
	isOwn := strings.HasPrefix(summary.Marks().File, path.Join(a.request.Path, "templates")) || strings.HasPrefix(summary.Marks().File, path.Join(a.request.Path, "charts"))
	if isOwn {
		a.foundOwn = append(a.foundOwn, summary.ID)
		if a.lookedUp == nil {
			a.lookedUp = map[manifest.ID]string{}
		}
		a.lookedUp[summary.ID] = spec.ContentDigest(object)
	}
	// These change at every write, and with them the render would.
	object.SetManagedFields(nil)
	object.SetResourceVersion("")
	if kind != manifest.Secret && summary.Annotations[manifest.SensitiveAnnotation] == "" {
		return object, nil
	}
	a.sensitive = true
	data, _ := object.Object["data"].(map[string]any)
	var values []string
	for _, value := range data {
		values = append(values, manifest.Hash(decode(value)))
	}
	a.foundValues = append(a.foundValues, values...)
	// A chart that keeps its certificate by lookup would never take the one that is drawn anew.
	if isOwn && a.mustHaveDrawn {
		draws, err := a.cluster.drawsOf(ctx, a.request.Key)
		if err != nil || slices.ContainsFunc(values, draws.isRetired) {
			return nil, err
		}
	}
	if a.request.Placeholders {
		usePlaceholders(kind, object)
	}
	return object, nil
}

func decode(value any) string {
	text, _ := value.(string)
	decoded, _ := base64.StdEncoding.DecodeString(text) // it is only hashed, or replaced
	return string(decoded)
}

func usePlaceholders(kind schema.GroupKind, object *unstructured.Unstructured) {
	if kind != manifest.Secret {
		manifest.EditSensitive(object.Object, nil, object.GetAnnotations()[manifest.SensitiveAnnotation], func(value, _ any) any { return manifest.Placeholder(fmt.Sprint(value)) })
		return
	}
	object.SetAnnotations(nil) // tools keep whole copies of the Secret in them
	data, _ := object.Object["data"].(map[string]any)
	for key, value := range data {
		data[key] = base64.StdEncoding.EncodeToString([]byte(manifest.Placeholder(decode(value))))
	}
}

func (a *attempt) drawn(ctx context.Context, call string) ([]byte, error) {
	draws, err := a.cluster.drawsOf(ctx, a.request.Key)
	if err != nil {
		return nil, err
	}
	if draws.missing() && a.mustHaveDrawn && !a.cluster.mayRedraw(a.request.Key) {
		return nil, errors.New(spec.DrawsMissing(drawsID(a.request.Key)))
	}
	key := a.keyOf(call)
	if a.isProbe && trackedText(key, draws.Values[key]) != "" {
		return nil, nil
	}
	return draws.Values[key], nil
}
