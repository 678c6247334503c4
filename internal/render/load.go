package render

import (
	"context"
	"io/fs"
	"runtime"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/inputs"
	"channeld.io/channeld/internal/render/remote"
	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/internal/render/variables"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// AtOnce is how many renderers run in parallel. The number is high because a renderer mostly
// waits: for a server, for another process, or for its turn on a processor core.
const AtOnce = 64

// Options configure a Load. channel.Options explains the fields. Only Cache is required.
type Options struct {
	Cache       *Cache
	Remote      remote.Options
	Decrypt     secrets.DecryptFunc
	RenderChart func(context.Context, *Chart) *Rendering
	SkipSecrets bool
	Variables   *spec.Variables
	Cluster     variables.Cluster
	Namespace   func(ctx context.Context, channelName string) (string, error)
}

// Load is what the renderers of one reading of a source share. It is safe for concurrent use.
type Load struct {
	// Files and Remotes record nothing. A render whose result is cached reads through Job.Inputs.
	Files   *files.Reader
	Remotes *remote.Fetcher
	Usage   *files.Usage
	// ChannelName is the name that the source gives its channel, if any. A Format sets it before the first
	// render begins, because a render may go on in the background.
	ChannelName string

	options Options
	// variables is nil if substitution is off.
	variables *variables.Environment
	// cores holds a token for each renderer that is parsing or building.
	cores     chan struct{}
	unsettled atomic.Bool
}

// NewLoad begins a reading of a source.
func NewLoad(source fs.FS, options Options) *Load {
	if options.SkipSecrets {
		options.Decrypt = secrets.DecryptWithoutKey
	}
	l := &Load{Usage: &files.Usage{}, options: options, cores: make(chan struct{}, runtime.GOMAXPROCS(0))}
	l.Files = files.NewReader(source, l.Usage)
	l.Remotes = remote.NewFetcher(l.Files, l.Usage, options.Remote)
	if options.Variables != nil {
		l.variables = variables.New(variables.Options{
			Variables:   *options.Variables,
			Declared:    options.Cache.declared,
			Cluster:     options.Cluster,
			Decrypt:     l.decryptVariables,
			SkipSecrets: options.SkipSecrets,
		})
	}
	return l
}

// Render runs a renderer and completes its output.
func (l *Load) Render(ctx context.Context, renderer Renderer) *Output {
	return l.complete(ctx, renderer.Render(ctx, l))
}

// Substitutes reports whether the substitution of variables is on.
func (l *Load) Substitutes() bool { return l.variables != nil }

// HasTimeout reports whether a slow render goes on in the background instead of delaying the load.
func (l *Load) HasTimeout() bool { return l.options.Cache.background.Timeout > 0 }

// Unsettled reports whether a render has failed for a reason outside the source, so that
// another load may do better.
func (l *Load) Unsettled() bool { return l.unsettled.Load() }

// TakeCore waits for a turn on a processor core. release ends the turn, and may be called more than once.
func (l *Load) TakeCore() (release func()) {
	l.cores <- struct{}{}
	return sync.OnceFunc(func() { <-l.cores })
}

// ConfirmVariables reports whether the load has read its variables from the same objects that it
// has rendered. If not, the load must be repeated, and the next Load will use the rendered objects.
func (l *Load) ConfirmVariables(ctx context.Context, rendered []*manifest.Object) bool {
	if l.variables == nil {
		return true
	}
	cache := l.options.Cache
	assumed := cache.declared
	cache.declared = l.variables.FindDeclared(rendered, func() string {
		namespace, _ := l.defaultNamespace(ctx) // If the namespace is unknown, the cluster's copy is used.
		return namespace
	})
	return cache.declared.Equal(assumed)
}

func (l *Load) providers() inputs.Providers {
	return inputs.Providers{
		Files:            l.Files,
		Remotes:          l.Remotes,
		Variables:        l.variables,
		DefaultNamespace: l.defaultNamespace,
	}
}

func (l *Load) defaultNamespace(ctx context.Context) (string, error) {
	if l.options.Namespace == nil {
		return metav1.NamespaceDefault, nil
	}
	return l.options.Namespace(ctx, l.ChannelName)
}

// decryptVariables decrypts a file of variables, unless the previous load has done so.
func (l *Load) decryptVariables(ctx context.Context, file secrets.Encrypted) ([]byte, error) {
	cache, decryptions := &l.options.Cache.variableFiles, &secrets.Decryptions{}
	previous, _ := cache.get(file.Name)
	defer cache.put(file.Name, decryptions)
	return decryptions.Decrypt(ctx, l.options.Decrypt, file, previous)
}
