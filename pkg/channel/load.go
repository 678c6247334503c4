package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// Options give a load what it cannot find in the tree. All are optional.
type Options struct {
	// KubernetesVersion returns the server's version, and is called only if an
	// entry depends on it. Without it every entry is checked and the last wins.
	KubernetesVersion func(context.Context) (string, error)
	// Fetch gets something remote that the source names. With an error it may also
	// return the last good copy, which then stands in; see Addon.Unreachable.
	Fetch func(context.Context, Need) (*Remote, error)
	// Cache spares a load the parsing of files that the one before it has seen.
	Cache *Cache

	// Decrypt returns the plain text of a file that SOPS has encrypted.
	Decrypt func(ctx context.Context, format manifest.SOPSFormat, ciphertext []byte) ([]byte, error)
	// RenderChart runs Helm's engine.
	RenderChart func(context.Context, *Chart) *Rendering
	// SkipSecrets needs no key and no Secret: their values are unknown. With a Cluster, declared Secrets are skipped.
	SkipSecrets bool
	// Name, if set, takes the place of the source's own, after which an addon or a release may be named.
	Name string
	// Variables turns substitution on.
	Variables *spec.Variables
	// Cluster is asked for variables, and for the types of the fields that they go into.
	Cluster Cluster
	// Namespace returns that of a chart which names none. It is given Channel.Name.
	Namespace func(ctx context.Context, channelName string) (string, error)
}

// Cluster reads objects whole. Both methods return nil for one that does not exist.
type Cluster interface {
	Object(context.Context, manifest.ID) (*unstructured.Unstructured, error)
	Definition(context.Context, schema.GroupKind) (*unstructured.Unstructured, error)
}

// loader holds the state of one load.
type loader struct {
	Options
	fsys *mounts
	// sourceIsRemote is set unless the source is on this machine.
	sourceIsRemote bool
	// sourceName is the addon's name if the source is one, and channelName is Channel.Name.
	sourceName, channelName string
	environment             environment
	// cores and fetches hold a token for each job that parses or builds, and that downloads.
	cores, fetches chan struct{}
	unsettled      atomic.Bool

	bytes, objects atomic.Int64
	budget         manifest.Budget
	entries        int // counted by the walk, before any job runs

	mu         sync.Mutex
	files      map[place]func() *document
	remotes    map[string]func() fetched
	emptyFiles sets.Set[string]
	unpinned   bool
	emptyDirs  sets.Set[string]
	ignored    sets.Set[string]
	notices    sets.Set[string]
	candidates []*manifest.Object
	// written holds what stands in the Revision for each addon that is more than parsed.
	written map[*Addon]string
}

// maxRounds is enough for variables that depend on variables several times over.
const maxRounds = 6

var errVariablesCycle = errors.New("an object that variables are read from depends on its own values")

// inRounds loads until the objects that a load has read its variables from are those
// that it has found. The first round nearly always does.
func inRounds(ctx context.Context, fsys fs.FS, options Options, load func(*loader) (*Channel, error)) (*Channel, error) {
	if options.Cache == nil {
		options.Cache = &Cache{}
	}
	options.Cache.age()
	if options.SkipSecrets {
		options.Decrypt = decryptBlind
	}
	for range maxRounds {
		l := newLoader(fsys, options)
		c, err := load(l)
		if err != nil || options.Variables == nil {
			return c, err
		}
		options.Cache.declared = l.findDeclared(ctx)
		if options.Cache.declared.equal(l.environment.assumed) {
			return c, nil
		}
	}
	options.Cache.declared = declared{}
	return nil, errVariablesCycle
}

func newLoader(fsys fs.FS, options Options) *loader {
	return &loader{
		Options:     options,
		fsys:        &mounts{source: fsys},
		remotes:     map[string]func() fetched{},
		environment: environment{assumed: options.Cache.declared, kinds: sets.New[schema.GroupKind](), schemas: map[schema.GroupKind]*unstructured.Unstructured{}},
		cores:       make(chan struct{}, runtime.GOMAXPROCS(0)),
		fetches:     make(chan struct{}, fetchesAtOnce),
		written:     map[*Addon]string{},
		files:       map[place]func() *document{},
		emptyFiles:  sets.New[string](),
		emptyDirs:   sets.New[string](),
		ignored:     sets.New[string](),
		notices:     sets.New[string](),
	}
}

// Load reads the directory or file root of fsys. Symbolic links are followed
// through [fs.ReadLinkFS], absolute ones from the top of fsys; links and
// kustomize bases may lead outside root but not outside fsys.
//
// An error means that nothing can be said of the source. See also [Addon.Err].
func Load(ctx context.Context, fsys fs.FS, root string, options Options) (*Channel, error) {
	return inRounds(ctx, fsys, options, func(l *loader) (*Channel, error) { return l.load(ctx, cmp.Or(l.Name, path.Base(root)), root) })
}

func (l *loader) load(ctx context.Context, name, root string) (*Channel, error) {
	top, err := l.enter(place{shown: ".", real: "."}, root)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if !top.mode.IsDir() {
		data, err := l.read(top)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return l.single(ctx, name, data, origin{dir: place{".", path.Dir(top.real), fs.ModeDir}})
	}
	// Kubelet swaps ..data in one step, and mends the links beside it afterwards.
	if data, err := l.enter(top, "..data"); err == nil {
		top = data
	}
	top.shown = "."
	return l.directory(ctx, name, top)
}

// LoadRemote reads what has been fetched from an address: a tree, or a channel file, a
// manifest or an archive. Such a channel cannot name local files.
func LoadRemote(ctx context.Context, from address.Address, remote *Remote, options Options) (*Channel, error) {
	files := remote.Files
	if files == nil {
		files = &filetree.Tree{}
	}
	return inRounds(ctx, files, options, func(l *loader) (*Channel, error) {
		l.sourceIsRemote = !from.IsLocal()
		if remote.Files != nil {
			if _, err := l.enter(place{real: "."}, from.Dir); err != nil {
				return nil, about(from.String(), err)
			}
			return l.load(ctx, cmp.Or(l.Name, from.Name()), cmp.Or(from.Dir, "."))
		}
		return l.single(ctx, cmp.Or(l.Name, from.Name()), remote.Data, origin{url: from.URL})
	})
}

// single loads a source that is one file.
func (l *loader) single(ctx context.Context, name string, data []byte, from origin) (*Channel, error) {
	if filetree.IsArchive(data) {
		return l.archive(ctx, name, data)
	}
	if strings.HasSuffix(name, ".tar.gz") || strings.HasSuffix(name, ".tgz") {
		return nil, fmt.Errorf("%s: this is no archive: it may be half uploaded, or a server's page", name)
	}
	file := l.parse(name, data)
	if file.isChannel {
		return l.channelFile(ctx, file, from)
	}
	addon := &Addon{Name: addonName(name), Settings: spec.Settings{Prune: &PruneSpec{Auto: true}}}
	l.collect(ctx, addon, []*document{l.finishDocument(ctx, file)})
	return l.finish(&Channel{Addons: []*Addon{addon}, Form: spec.FormFiles})
}

func (l *loader) overLimit() error {
	switch {
	case l.bytes.Load() > filetree.MaxSourceSize:
		return filetree.ErrSourceTooLarge
	case l.objects.Load() > MaxObjects:
		return ErrTooManyObjects
	case l.entries > filetree.MaxEntries:
		return filetree.ErrTooManyEntries
	}
	return l.budget.Err()
}

func (l *loader) archive(ctx context.Context, name string, data []byte) (*Channel, error) {
	tree, err := filetree.FromArchive(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	l.fsys.source = tree
	return l.directory(ctx, strings.TrimSuffix(strings.TrimSuffix(name, ".tgz"), ".tar.gz"), place{".", ".", fs.ModeDir})
}
