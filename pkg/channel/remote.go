package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// Need is something remote that a source names.
type Need struct {
	address.Address
	// Polled is set for the manifest of an entry, which is looked at whenever the source is.
	Polled bool
	// Matches, if set, reports whether a file is the very one that the source means.
	Matches func([]byte) bool
}

// Remote is what has been fetched for a Need: Files if the address names a tree, and else Data.
type Remote struct {
	Data []byte
	// Files holds a tree. Symbolic links in it are followed if it implements [fs.ReadLinkFS].
	Files fs.FS
	// Revision changes whenever the content does.
	Revision string
}

// fetchesAtOnce is how many remote inputs are fetched in parallel.
const fetchesAtOnce = 16

var errLocalFromRemote = errors.New("nothing remote can name a repository on this machine")

// fetched is the outcome of a Need. With both a Remote and an error, that is the last good copy.
type fetched struct {
	*Remote
	err error
}

func (f fetched) revision() string { return cmp.Or(f.Remote, &Remote{}).Revision }

// fetch asks for each address once in a load, and mounts a tree.
func (l *loader) fetch(ctx context.Context, need Need) fetched {
	key := need.Key()
	l.mu.Lock()
	if l.remotes[key] == nil {
		l.remotes[key] = sync.OnceValue(func() fetched { return l.fetchNow(ctx, need) })
	}
	once := l.remotes[key]
	l.mu.Unlock()
	return once()
}

func (l *loader) fetchNow(ctx context.Context, need Need) fetched {
	if l.Fetch == nil {
		return fetched{err: fmt.Errorf("%s: this is remote, and the program that loads it fetches nothing", need.Address)}
	}
	if err := l.overLimit(); err != nil {
		return fetched{err: err}
	}
	l.fetches <- struct{}{}
	remote, err := l.Fetch(ctx, need)
	<-l.fetches
	switch {
	case remote == nil:
	case remote.Files != nil:
		l.fsys.trees.Store(mountPoint(need.Address), mounted{remote.Files, need.Path()})
	default:
		l.bytes.Add(int64(len(remote.Data)))
	}
	return fetched{remote, err}
}

func mountPoint(a address.Address) string { return mountPrefix + manifest.Hash(a.Key())[:16] }

// mayName refuses a repository on this machine to a file that has come from another.
func (l *loader) mayName(from place, a address.Address) error {
	if a.IsLocal() && (l.sourceIsRemote || mountOf(from.real) != ".") {
		return fmt.Errorf("%s: %w", a, errLocalFromRemote)
	}
	return nil
}

// enterRemote returns the place that an address names in its tree, once that is mounted.
func (l *loader) enterRemote(a address.Address) (place, error) {
	at, err := l.enter(place{a.Path(), mountPoint(a), fs.ModeDir}, cmp.Or(a.Dir, "."))
	if errors.Is(err, fs.ErrNotExist) && a.Kind == address.OCI {
		err = fmt.Errorf("%w: if a single folder was pushed, that is the top of the artifact, so leave it out of the address", err)
	}
	return at, about(a.String(), err)
}

// noteRemotes tells an addon which of the remote inputs that it was made from are not current.
func (l *loader) noteRemotes(ctx context.Context, addon *Addon, needs []Need) {
	for _, need := range needs {
		result := l.fetch(ctx, need)
		switch {
		case result.Remote == nil || result.err == nil:
		case errors.Is(result.err, spec.ErrStillLoading):
			addon.Loading = true
		default:
			addon.Unreachable = append(addon.Unreachable, result.err.Error())
		}
	}
}

// use fetches something for a render, which is current for as long as that has the same revision.
func (r *render) use(d *document, from place, a address.Address) (*Remote, error) {
	if err := r.mayName(from, a); err != nil {
		return nil, err
	}
	need := Need{Address: a}
	result := r.fetch(r.ctx, need)
	r.note(func() {
		r.inputs.remotes[a.Key()] = usedRemote{need, result.revision()}
		r.transient = r.transient || result.Remote == nil
		d.remotes = append(d.remotes, need)
	})
	if result.Remote == nil {
		return nil, insensitive{result.err}
	}
	return result.Remote, nil
}
