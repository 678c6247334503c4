package helm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/helm/engine"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Cluster gives charts what they need to know about a cluster. It never writes: the values that a
// chart generates are kept in memory until a pass has saved them. It is safe for concurrent use.
type Cluster struct {
	Reader *live.Reader
	Record *Record

	used, hasGenerated atomic.Bool

	mu        sync.Mutex
	generated map[manifest.ReleaseKey]generatedValues
	// redraw holds the releases that may generate new values at their next render.
	redraw sets.Set[manifest.ReleaseKey]
	// redrawn holds every release that has ever been in redraw.
	redrawn sets.Set[manifest.ReleaseKey]
}

// Used reports whether anything has been rendered that depends on the cluster.
func (c *Cluster) Used() bool { return c.used.Load() }

// HasGenerated reports whether a chart has generated a new value in this process.
func (c *Cluster) HasGenerated() bool { return c.hasGenerated.Load() }

// Forget drops everything that was read or generated. Call it when another process has held the Lease.
func (c *Cluster) Forget() {
	c.Reader.Forget()
	c.Record.Forget()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.generated = nil
}

// Redraw makes a release's next render generate new certificates, and any values that are missing.
func (c *Cluster) Redraw(ctx context.Context, release manifest.ReleaseKey) error {
	present, err := c.generatedOf(ctx, release)
	if err != nil {
		return err
	}
	c.remember(release, present.retiring(time.Now()))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.redraw, c.redrawn = c.redraw.Union(sets.New(release)), c.redrawn.Union(sets.New(release))
	return nil
}

// Redrawn returns the releases for which a user has accepted new values. Do not change the set.
func (c *Cluster) Redrawn() sets.Set[manifest.ReleaseKey] {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.redrawn
}

func (c *Cluster) mayRedraw(release manifest.ReleaseKey) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.redraw.Has(release)
}

func (c *Cluster) remember(release manifest.ReleaseKey, d generatedValues) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.generated == nil {
		c.generated = map[manifest.ReleaseKey]generatedValues{}
	}
	c.generated[release] = d
	delete(c.redraw, release)
}

// generatedOf returns the values in the release's Secret, and the values that are not saved yet.
func (c *Cluster) generatedOf(ctx context.Context, release manifest.ReleaseKey) (generatedValues, error) {
	secret, err := c.Object(ctx, generatedSecretID(release))
	var stored generatedValues
	if secret != nil {
		stored = generatedIn(secret)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return stored.over(c.generated[release]), err
}

func (c *Cluster) recordOf(
	ctx context.Context, chart *render.Chart,
) (entry record.Release, recorded bool, err error) {
	c.used.Store(true)
	state, err := c.Record.state(ctx, chart.Channel)
	if err == nil {
		entry, recorded = state.Releases[chart.Key]
	}
	return entry, recorded, err
}

// Object implements channel.Cluster.
func (c *Cluster) Object(ctx context.Context, id manifest.ID) (*unstructured.Unstructured, error) {
	c.used.Store(true)
	objects, err := c.Reader.Read(ctx, id, "")
	if err != nil || len(objects) == 0 {
		return nil, err
	}
	return objects[0], nil
}

// Definition implements channel.Cluster.
func (c *Cluster) Definition(ctx context.Context, kind schema.GroupKind) (*unstructured.Unstructured, error) {
	resource, err := c.Reader.Find(ctx, manifest.NewID(kind, "", ""), "")
	if errors.Is(err, cluster.ErrNotServed) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	definition, err := c.Object(ctx, manifest.NewID(manifest.CRD, "", resource.GroupResource().String()))
	if apierrors.IsForbidden(err) {
		return nil, nil // A Role cannot read definitions. A value's type then follows from its quotes.
	}
	return definition, err
}

// probes is how many of a release's objects are looked up, to tell whether the release is new.
const probes = 6

// existing returns some of a release's objects that the cluster has already.
func (c *Cluster) existing(ctx context.Context, a *attempt) (found []*live.Object, err error) {
	var lasting, others []manifest.ID
	for _, rendered := range a.objects {
		object := rendered.InRelease(a.request.Key)
		kind := object.GroupKind()
		id := object.InScope(manifest.LikelyNamespaced(kind), "")
		switch stage := object.Stage(); {
		case object.Hook != nil || object.Skip != "" || stage == manifest.StageDefinitions || stage == manifest.StageCustom:
		case manifest.IsWorkload(kind) || kind == manifest.PersistentVolumeClaim || kind == manifest.Secret:
			lasting = append(lasting, id)
		default:
			others = append(others, id)
		}
	}
	ids := slices.Concat(lasting, others)
	for _, lookup := range c.Reader.Connection.LookUp(ctx, ids[:min(len(ids), probes)]) {
		if lookup.Err != nil {
			return nil, about(a.request.Chart, lookup.Err)
		}
		if lookup.Object != nil && !lookup.Object.Terminating {
			found = append(found, lookup.Object)
		}
	}
	return found, nil
}

// keep turns an attempt into the release's rendering, and stores the attempt's generated values. The
// release may have stored values although the attempt has asked for none, because lookup has found them.
func (c *Cluster) keep(ctx context.Context, a *attempt) (*render.Rendering, error) {
	rendering, key := a.rendering(), a.request.Key
	if a.err != nil && a.needsStoredValues {
		rendering.Err = errors.Join(a.err, c.adviceOnLostSecret(ctx, a))
	}
	var all generatedValues
	hasGenerated := a.err == nil && (a.needsStoredValues || len(a.generated) > 0)
	if hasGenerated {
		before, err := c.generatedOf(ctx, key)
		if err != nil {
			return nil, about(a.request.Chart, err)
		}
		all = before.over(generatedValues{Values: a.generated, Homes: a.newHomes(before)})
		c.remember(key, all)
		if len(all.Values) > len(before.Values) {
			c.hasGenerated.Store(true)
		}
	}
	if !all.missing() {
		secret, err := all.secret(a.request.Chart)
		if err != nil {
			return nil, about(a.request.Chart, err)
		}
		rendering.GeneratedSecret, rendering.Release.GeneratedSecretName = secret, secret.Name
		inUse := all.certificates(func(key, digest string) bool {
			return a.generated[key] != nil || slices.Contains(a.foundValues, digest)
		})
		for _, digest := range slices.Sorted(maps.Keys(inUse)) {
			rendering.Release.Certificates = append(rendering.Release.Certificates, inUse[digest])
		}
	}
	replay := attempt{setting: a.setting, answers: a.answers}
	replay.request.Chart = &render.Chart{Path: a.request.Path, Key: key, Channel: a.request.Channel}
	release := rendering.Release
	rendering.Current = func(ctx context.Context) bool {
		if hasGenerated {
			if now, err := c.generatedOf(ctx, key); err != nil || !reflect.DeepEqual(now, all) {
				return false
			}
		}
		return c.sameOccasion(ctx, release, replay.request) && replay.sameAnswers(ctx)
	}
	return rendering, nil
}

// adviceOnLostSecret is for a chart that refuses an upgrade because its Secret is gone.
func (c *Cluster) adviceOnLostSecret(ctx context.Context, a *attempt) error {
	saved, _ := c.generatedOf(ctx, a.request.Key) // After an error there is simply no advice.
	for _, name := range a.missed {
		if saved.Homes.holds(manifest.Secret.Kind, name) {
			const advice = "the chart's Secret %s is missing: create it again; what the chart has drawn for it is in %s"
			return about(a.request.Chart, fmt.Errorf(advice, name, generatedSecretID(a.request.Key)))
		}
	}
	return nil
}

// sameOccasion reports whether the server's version is unchanged, and an install has not become an upgrade.
func (c *Cluster) sameOccasion(ctx context.Context, release spec.Release, request engine.Request) bool {
	recorded, _, err := c.recordOf(ctx, request.Chart)
	hasMovedOn := recorded.Upgraded || recorded.Installed != "" && recorded.Installed != release.Digest
	if err != nil || hasMovedOn && !release.IsUpgrade {
		return false
	}
	version, err := c.Reader.Connection.KubernetesVersion(ctx)
	return err == nil && version == request.KubeVersion
}

// sameAnswers reports whether the cluster still gives the attempt's answers. Its receiver is a
// copy, because answering a question changes the attempt.
func (a attempt) sameAnswers(ctx context.Context) bool {
	a.lookedUp = nil
	for question, before := range a.answers {
		if data, err := a.answer(ctx, question); err != nil || sha256.Sum256(data) != before {
			return false
		}
	}
	return true
}
