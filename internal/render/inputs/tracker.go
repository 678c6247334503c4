package inputs

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/remote"
	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/internal/render/variables"
	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/address"
)

// Tracker reads inputs for one render and adds them to the render's Record. It is safe for
// concurrent use, because a kustomization renders its charts in parallel.
type Tracker struct {
	providers Providers
	dir       files.Place

	sensitive, transient atomic.Bool

	mu     sync.Mutex
	record *Record
}

// NewTracker returns a Tracker for a render in dir. given is a digest of the inputs that the
// render uses without reading them through the Tracker.
func NewTracker(providers Providers, dir files.Place, given string) *Tracker {
	return &Tracker{providers: providers, dir: dir, record: &Record{
		given:      given,
		targets:    map[string]target{},
		contents:   map[string][sha256.Size]byte{},
		listings:   map[string][]string{},
		conditions: map[string]Condition{},
		remotes:    map[string]usedRemote{},
	}}
}

// Record returns what has been read. Do not use the Record while the render is still reading.
func (t *Tracker) Record() *Record { return t.record }

// MarkSensitive notes that the render has used a sensitive value.
func (t *Tracker) MarkSensitive() { t.sensitive.Store(true) }

// Sensitive reports whether the render has used a sensitive value.
func (t *Tracker) Sensitive() bool { return t.sensitive.Load() }

// MarkTransient notes a fault that may be gone next time, although no recorded input has changed.
func (t *Tracker) MarkTransient() { t.transient.Store(true) }

// Transient reports whether the render must be repeated even if its Record is still true.
func (t *Tracker) Transient() bool { return t.transient.Load() }

// Require makes the render's result depend on a condition. A later condition with the same key replaces it.
func (t *Tracker) Require(key string, holds Condition) {
	t.update(func(r *Record) { r.conditions[key] = holds })
}

func (t *Tracker) update(change func(*Record)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(t.record)
}

// tracksFile reports whether a path is recorded by itself. For a file in any other tree than the
// render's own, the revision of that tree is recorded instead.
func (t *Tracker) tracksFile(realPath string) bool {
	return files.TreeOf(realPath) == files.TreeOf(t.dir.Real)
}

// Locate returns the place that a path leads to from a directory.
func (t *Tracker) Locate(from files.Place, name string) (files.Place, error) {
	at, err := t.providers.Files.Enter(from, name)
	whole := name
	if !path.IsAbs(name) {
		whole = path.Join(from.Real, name)
	}
	if t.tracksFile(path.Join(".", whole)) {
		t.update(func(r *Record) { r.targets[t.dir.PathTo(whole)] = targetOf(t.dir, at, err) })
	}
	return at, err
}

// Read returns the content of a file, which is not decrypted.
func (t *Tracker) Read(file files.Place) ([]byte, error) {
	data, err := t.providers.Files.Read(file)
	if !t.tracksFile(file.Real) {
		return data, err
	}
	name, content := t.dir.PathTo(file.Real), sha256.Sum256(data)
	t.update(func(r *Record) {
		before, readBefore := r.contents[name]
		if err != nil && file.Mode.IsRegular() || readBefore && before != content {
			t.MarkTransient()
		}
		if err == nil {
			r.contents[name] = content
		}
	})
	return data, err
}

// Names returns the sorted names of the entries of a directory.
func (t *Tracker) Names(dir files.Place) ([]string, error) {
	names, err := t.providers.Files.Names(dir)
	if err == nil && t.tracksFile(dir.Real) {
		t.update(func(r *Record) { r.listings[t.dir.PathTo(dir.Real)] = names })
	}
	return names, err
}

// Fetch returns the content at an address that the file from names. The content may be an older
// copy. Fetch appends the address to used, so that the addon can report when its copy is stale.
func (t *Tracker) Fetch(
	ctx context.Context, from files.Place, a address.Address, used *[]remote.Need,
) (*remote.Content, error) {
	if err := t.providers.Remotes.CheckAllowed(from, a); err != nil {
		return nil, err
	}
	need := remote.Need{Address: a}
	result := t.providers.Remotes.Get(ctx, need)
	t.update(func(r *Record) {
		r.remotes[a.Key()] = usedRemote{need, result.Revision()}
		*used = append(*used, need) // Parallel fetches may share used, so this needs the lock too.
	})
	if result.Content == nil {
		t.MarkTransient()
		return nil, secrets.Safe(result.Err)
	}
	return result.Content, nil
}

// Variable returns the value of a variable.
func (t *Tracker) Variable(ctx context.Context, name string) (variables.Value, error) {
	value, err := ask(ctx, t, "$"+name, func(ctx context.Context, p Providers) (variables.Value, error) {
		return p.Variables.Lookup(ctx, name)
	})
	if value.Sensitive {
		t.MarkSensitive()
	}
	return value, err
}

// FieldType returns the type of a field of a built-in or a custom kind.
func (t *Tracker) FieldType(
	ctx context.Context, kind schema.GroupVersionKind, field substitute.Path,
) (substitute.FieldType, error) {
	if fieldType, builtIn := substitute.BuiltInType(kind, field); builtIn {
		return fieldType, nil
	}
	return ask(ctx, t, fmt.Sprint(kind, field), func(ctx context.Context, p Providers) (substitute.FieldType, error) {
		return p.Variables.CustomType(ctx, kind, field)
	})
}

// DefaultNamespace returns the namespace of a chart that names none.
func (t *Tracker) DefaultNamespace(ctx context.Context) (string, error) {
	return ask(ctx, t, "namespace", func(ctx context.Context, p Providers) (string, error) {
		return p.DefaultNamespace(ctx)
	})
}

// ask answers a question, and records the condition that a later load gets the same answer.
func ask[T comparable](
	ctx context.Context, t *Tracker, key string, question func(context.Context, Providers) (T, error),
) (T, error) {
	answer, err := question(ctx, t.providers)
	if err != nil {
		t.MarkTransient()
	}
	t.Require(key, func(ctx context.Context, later Providers) bool {
		now, err := question(ctx, later)
		return err == nil && now == answer
	})
	return answer, err
}
