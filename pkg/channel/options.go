package channel

import (
	"context"
	"io/fs"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/remote"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// Options give a load what it cannot find in the source. Every field is optional.
type Options struct {
	// KubernetesVersion returns the server's version. It is called only if an entry of a channel
	// file depends on the version. If it is nil, every entry is checked and the last entry wins.
	KubernetesVersion func(context.Context) (string, error)
	// Fetch gets something remote that the source names. Together with an error it may return
	// the last good copy, which the load then uses; see Addon.Unreachable.
	Fetch func(context.Context, Need) (*Remote, error)
	// Cache lets a load reuse the work of the previous load.
	Cache *Cache

	// Decrypt returns the plain text of a file that SOPS has encrypted.
	Decrypt func(ctx context.Context, format manifest.SOPSFormat, ciphertext []byte) ([]byte, error)
	// RenderChart runs Helm's engine. Only channeld itself can supply this function, because the
	// engine runs in a child process of channeld. Without it, an addon with a chart fails.
	RenderChart func(context.Context, *render.Chart) *render.Rendering
	// SkipSecrets loads without a key and without reading Secrets, so their values are unknown.
	// If Cluster is set too, the Secrets that the source declares are marked [spec.SkippedSecret].
	SkipSecrets bool
	// Name, if set, replaces the name of the source. An addon or a release may be named after the source.
	Name string
	// Variables turns on the substitution of ${NAME}.
	Variables *spec.Variables
	// Cluster is asked for variables, and for the types of the fields that the variables go into.
	Cluster Cluster
	// Namespace returns the namespace of a chart that names none. It is given Channel.Name.
	Namespace func(ctx context.Context, channelName string) (string, error)
}

// Cluster reads whole objects. Both methods return nil for an object that does not exist.
type Cluster interface {
	Object(context.Context, manifest.ID) (*unstructured.Unstructured, error)
	// Definition returns the CustomResourceDefinition of a kind.
	Definition(context.Context, schema.GroupKind) (*unstructured.Unstructured, error)
}

// Need is a remote base, manifest or chart that a source names.
type Need struct {
	address.Address
	// Polled is set for the manifest of an entry, which must be polled whenever the source is polled.
	Polled bool
	// Matches, if set, reports whether a file has the hash that the source gives for it.
	Matches func([]byte) bool
}

// Remote is the content that has been fetched from an address.
type Remote struct {
	// Data is set if the address names a file.
	Data []byte
	// Files is set if the address names a tree. Symbolic links are followed through [fs.ReadLinkFS].
	Files fs.FS
	// Revision must change whenever the content changes.
	Revision string
}

// Cache keeps what the last two loads have parsed, built and decrypted. An entry is reused only
// if its inputs are unchanged, so a Cache cannot be out of date. The zero value is ready. Use a
// Cache for one load at a time.
type Cache struct{ renders render.Cache }

// SetTimeout makes loads stop waiting for a kustomization, a chart or a decryption that has taken
// so long. The addon is then Loading. The work goes on, and ready is called when it is time to load again.
func (c *Cache) SetTimeout(timeout time.Duration, ready func()) { c.renders.SetTimeout(timeout, ready) }

func (o Options) forRenderers(sourceIsRemote bool) render.Options {
	options := render.Options{
		Cache:       &o.Cache.renders,
		Remote:      remote.Options{SourceIsRemote: sourceIsRemote},
		Decrypt:     o.Decrypt,
		RenderChart: o.RenderChart,
		SkipSecrets: o.SkipSecrets,
		Variables:   o.Variables,
		Cluster:     o.Cluster,
		Namespace:   o.Namespace,
	}
	if o.Fetch != nil {
		options.Remote.Fetch = func(ctx context.Context, need remote.Need) (*remote.Content, error) {
			fetched, err := o.Fetch(ctx, Need(need))
			return (*remote.Content)(fetched), err
		}
	}
	return options
}
