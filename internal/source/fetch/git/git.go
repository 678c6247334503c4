// Package git fetches the files of one commit, over HTTP, over SSH, or from a repository on this machine. It runs
// no git program and keeps no repository on disk.
package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"channeld.io/channeld/internal/source/fetch"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"channeld.io/channeld/internal/source/fetch/git/pack"
	"channeld.io/channeld/internal/source/filetree"
)

// historyDepth is how many ancestors of a source's commit are recorded.
const historyDepth = 50

// Fetcher fetches git repositories.
type Fetcher struct{ transport *fetch.Transport }

// New returns a Fetcher for git addresses.
func New(transport *fetch.Transport) *Fetcher { return &Fetcher{transport} }

// attempt says how much to ask a server for.
type attempt struct {
	depth int
	// incremental asks the server to leave out the objects of the known commit.
	incremental bool
	// allRefs asks for every branch and tag, in order to find a commit among them.
	allRefs bool
}

// Fetch implements fetch.Fetcher.
func (f *Fetcher) Fetch(ctx context.Context, request fetch.Request) (*fetch.Snapshot, error) {
	if request.IsLocal() {
		return readRepository(request)
	}
	a := attempt{depth: 1, incremental: request.Known != nil && request.Known.GitObjects != nil}
	if request.IsSource {
		a.depth = historyDepth
	}
	for {
		snapshot, err := f.try(ctx, request, a)
		switch {
		// The server may have left out a file of an older commit, which the snapshot no longer has.
		case a.incremental && (errors.Is(err, pack.ErrIncomplete) || errors.Is(err, pack.ErrMissing)):
			a.incremental = false
		case a.depth > 1 && errors.Is(err, filetree.ErrSourceTooLarge):
			a.depth = 1
		// Not every server lets a client ask for a commit by its hash.
		case request.Pinned() && !a.allRefs && errors.Is(err, pack.ErrMissing):
			a = attempt{allRefs: true}
		case a.allRefs && errors.Is(err, pack.ErrIncomplete):
			return nil, errors.New("no branch or tag of the repository has this commit")
		default:
			return snapshot, err
		}
	}
}

func (f *Fetcher) try(ctx context.Context, request fetch.Request, a attempt) (*fetch.Snapshot, error) {
	connect := f.overHTTP
	if request.URL.Scheme == "ssh" {
		connect = f.overSSH
	}
	session, err := connect(ctx, request.URL)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	refs, err := session.refs(ctx)
	if err != nil {
		return nil, err
	}
	wanted, err := resolveRef(request, func(name string) (plumbing.Hash, bool) {
		if name == "HEAD" && refs.Head != nil {
			return *refs.Head, true
		}
		hash, found := refs.References[name]
		return hash, found
	})
	if err != nil {
		return nil, err
	}
	if request.Known != nil && request.Known.GitRef == wanted.String() {
		return request.Known, nil
	}

	ask := packRequest(refs, wanted, request.Known, a)
	response, err := session.pack(ctx, ask)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("%w: %w", pack.ErrMissing, err))
	}
	defer response.Close()
	var packed io.Reader = response
	if ask.Capabilities.Supports(capability.Sideband64k) {
		packed = sideband.NewDemuxer(sideband.Sideband64k, response)
	}
	objects, err := pack.Read(packed)
	if err != nil {
		return nil, err
	}
	return checkOut(wanted, request.Known, objects.Find)
}

var abbreviated = regexp.MustCompile(`^[0-9a-f]{7,39}$`)

// resolveRef returns what a request's ref points to. As with git, a tag comes before a branch.
func resolveRef(request fetch.Request, find func(name string) (plumbing.Hash, bool)) (plumbing.Hash, error) {
	ref := cmp.Or(request.Ref, "HEAD")
	if request.Pinned() {
		return plumbing.NewHash(ref), nil
	}
	for _, prefix := range []string{"", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"} {
		if hash, found := find(prefix + ref); found {
			return hash, nil
		}
	}
	switch {
	case request.Ref == "":
		return plumbing.ZeroHash, errors.New("the repository has no default branch: name one, as in ?ref=main")
	case abbreviated.MatchString(ref) || strings.ContainsAny(ref, "~^"):
		return plumbing.ZeroHash, errors.New("the repository has no such branch or tag: give all 40 digits of a commit")
	}
	return plumbing.ZeroHash, errors.New("the repository has no such branch or tag")
}

func packRequest(
	refs *packp.AdvRefs, wanted plumbing.Hash, known *fetch.Snapshot, a attempt,
) *packp.UploadPackRequest {
	ask := packp.NewUploadPackRequest()
	ask.Wants = []plumbing.Hash{wanted}
	features := []capability.Capability{capability.Sideband64k, capability.OFSDelta, capability.NoProgress}
	if a.incremental {
		ask.Haves = []plumbing.Hash{plumbing.NewHash(known.Revision)}
	} else {
		// Azure DevOps requires this capability. It has no effect on a request that names no known commit.
		features = append(features, capability.MultiACKDetailed)
	}
	if a.depth > 0 && refs.Capabilities.Supports(capability.Shallow) {
		features = append(features, capability.Shallow)
		ask.Depth = packp.DepthCommits(a.depth)
	}
	for _, feature := range features {
		if refs.Capabilities.Supports(feature) {
			_ = ask.Capabilities.Set(feature) // this fails only for a capability that needs a value
		}
	}
	if a.allRefs {
		ask.Wants = nil
		for name, hash := range refs.References {
			if strings.HasPrefix(name, "refs/heads/") || strings.HasPrefix(name, "refs/tags/") {
				ask.Wants = append(ask.Wants, hash)
			}
		}
	}
	return ask
}
