// Package remote fetches the remote bases, manifests and charts that a source names, once
// in each load. It mounts each fetched tree beside the files of the source.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// AtOnce is how many remote inputs are fetched in parallel.
const AtOnce = 16

var errLocalFromRemote = errors.New("nothing remote can name a repository on this machine")

// Need is a request for a remote input. It converts to channel.Need, which explains the fields.
type Need struct {
	address.Address
	Polled  bool
	Matches func([]byte) bool
}

// Content is a fetched file or tree. It converts from channel.Remote, which explains the fields.
type Content struct {
	Data     []byte
	Files    fs.FS
	Revision string
}

// Result is the outcome of a fetch. If both fields are set, Content is the last good copy.
type Result struct {
	Content *Content
	Err     error
}

// Revision returns the revision of the content, or "" if there is no content.
func (r Result) Revision() string { return cmp.Or(r.Content, &Content{}).Revision }

// Options configure a Fetcher.
type Options struct {
	// Fetch is nil if the program fetches nothing.
	Fetch func(context.Context, Need) (*Content, error)
	// SourceIsRemote is set if the source itself has come from another machine.
	SourceIsRemote bool
}

// Fetcher holds the remote inputs of one load. It is safe for concurrent use.
type Fetcher struct {
	options Options
	reader  *files.Reader
	usage   *files.Usage
	// turns holds a token for each download that is running.
	turns chan struct{}

	mu      sync.Mutex
	results map[string]func() Result
}

// NewFetcher returns a Fetcher that mounts trees in reader and counts downloads in usage.
func NewFetcher(reader *files.Reader, usage *files.Usage, options Options) *Fetcher {
	return &Fetcher{
		options: options,
		reader:  reader,
		usage:   usage,
		turns:   make(chan struct{}, AtOnce),
		results: map[string]func() Result{},
	}
}

// Get fetches an address. Later calls for the same address return the same result.
func (f *Fetcher) Get(ctx context.Context, need Need) Result {
	key := need.Key()
	f.mu.Lock()
	if f.results[key] == nil {
		f.results[key] = sync.OnceValue(func() Result { return f.fetch(ctx, need) })
	}
	result := f.results[key]
	f.mu.Unlock()
	return result()
}

func (f *Fetcher) fetch(ctx context.Context, need Need) Result {
	if f.options.Fetch == nil {
		return Result{Err: fmt.Errorf("%s: this is remote, and the program that loads it fetches nothing", need.Address)}
	}
	if err := f.usage.Err(); err != nil {
		return Result{Err: err}
	}
	f.turns <- struct{}{}
	content, err := f.options.Fetch(ctx, need)
	<-f.turns
	switch {
	case content == nil:
	case content.Files != nil:
		f.reader.Mount(MountPoint(need.Address), content.Files)
	default:
		f.usage.AddBytes(len(content.Data))
	}
	return Result{content, err}
}

// CheckAllowed fails if a file from another machine names a repository on this machine.
func (f *Fetcher) CheckAllowed(from files.Place, a address.Address) error {
	if a.IsLocal() && (f.options.SourceIsRemote || files.IsRemote(from.Real)) {
		return fmt.Errorf("%s: %w", a, errLocalFromRemote)
	}
	return nil
}

// Stale reports on the inputs for which the load has used an older copy. loading is true if
// a download is still running. unreachable holds the sorted errors of downloads that failed.
func (f *Fetcher) Stale(ctx context.Context, needs []Need) (loading bool, unreachable []string) {
	for _, need := range needs {
		switch result := f.Get(ctx, need); {
		case result.Content == nil || result.Err == nil:
		case errors.Is(result.Err, spec.ErrStillLoading):
			loading = true
		default:
			unreachable = append(unreachable, result.Err.Error())
		}
	}
	slices.Sort(unreachable)
	return loading, slices.Compact(unreachable)
}

// MountPoint returns the directory at which the tree of an address appears after it is fetched.
func MountPoint(a address.Address) files.Place {
	return files.Place{Shown: a.Path(), Real: files.MountPrefix + manifest.Hash(a.Key())[:16], Mode: fs.ModeDir}
}

// Enter returns the file or directory that an address names within its tree. top is where the tree is.
func Enter(reader *files.Reader, top files.Place, a address.Address) (files.Place, error) {
	at, err := reader.Enter(top, cmp.Or(a.Dir, "."))
	if errors.Is(err, fs.ErrNotExist) && a.Kind == address.OCI {
		const hint = "if a single folder was pushed, that is the top of the artifact, so leave it out of the address"
		err = fmt.Errorf("%w: %s", err, hint)
	}
	return at, files.About(a.String(), err)
}
