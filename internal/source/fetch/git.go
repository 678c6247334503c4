package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"channeld.io/channeld/internal/source/filetree"
)

// historyDepth is how many commits of a source are known to be contained in its revision.
const historyDepth = 50

// gitFetcher gets the tree of one commit. It keeps no repository.
type gitFetcher struct{ web *web }

// attempt says how much to ask a server for.
type attempt struct {
	depth int
	// incremental leaves out what the known commit has.
	incremental bool
	// allRefs asks for every branch and tag, to find a commit in them.
	allRefs bool
}

var (
	errIncomplete = errors.New("the server has not sent all of the commit")
	errNoPack     = errors.New("the server has sent nothing for it")
)

func (f *gitFetcher) Fetch(ctx context.Context, request Request) (*Snapshot, error) {
	if request.IsLocal() {
		return readRepository(request)
	}
	a := attempt{depth: 1, incremental: request.Known != nil && request.Known.objects != nil}
	if request.IsSource {
		a.depth = historyDepth
	}
	for {
		snapshot, err := f.try(ctx, request, a)
		switch {
		// The server may count on an older file, which has not been kept.
		case a.incremental && (errors.Is(err, errIncomplete) || errors.Is(err, errNoPack)):
			a.incremental = false
		case a.depth > 1 && errors.Is(err, filetree.ErrSourceTooLarge):
			a.depth = 1
		// Not every server hands out a commit by its name.
		case request.Pinned() && !a.allRefs && errors.Is(err, errNoPack):
			a = attempt{allRefs: true}
		case a.allRefs && errors.Is(err, errIncomplete):
			return nil, errors.New("no branch or tag of the repository has this commit")
		default:
			return snapshot, err
		}
	}
}

func (f *gitFetcher) try(ctx context.Context, request Request, a attempt) (*Snapshot, error) {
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
	if request.Known != nil && request.Known.advertised == wanted.String() {
		return request.Known, nil
	}

	ask := packRequest(refs, wanted, request.Known, a)
	response, err := session.pack(ctx, ask)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("%w: %w", errNoPack, err))
	}
	defer response.Close()
	var pack io.Reader = response
	if ask.Capabilities.Supports(capability.Sideband64k) {
		pack = sideband.NewDemuxer(sideband.Sideband64k, response)
	}
	objects, err := readPack(pack)
	if err != nil {
		return nil, err
	}
	return checkOut(wanted, request.Known, objects.find)
}

var abbreviated = regexp.MustCompile(`^[0-9a-f]{7,39}$`)

// resolveRef returns what a request's ref points to. As with git, a tag comes before a branch.
func resolveRef(request Request, find func(name string) (plumbing.Hash, bool)) (plumbing.Hash, error) {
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

func packRequest(refs *packp.AdvRefs, wanted plumbing.Hash, known *Snapshot, a attempt) *packp.UploadPackRequest {
	ask := packp.NewUploadPackRequest()
	ask.Wants = []plumbing.Hash{wanted}
	features := []capability.Capability{capability.Sideband64k, capability.OFSDelta, capability.NoProgress}
	if a.incremental {
		ask.Haves = []plumbing.Hash{plumbing.NewHash(known.Revision)}
	} else {
		// Azure DevOps insists on this. With nothing to acknowledge it changes nothing.
		features = append(features, capability.MultiACKDetailed)
	}
	if a.depth > 0 && refs.Capabilities.Supports(capability.Shallow) {
		features = append(features, capability.Shallow)
		ask.Depth = packp.DepthCommits(a.depth)
	}
	for _, feature := range features {
		if refs.Capabilities.Supports(feature) {
			_ = ask.Capabilities.Set(feature) // none takes a value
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
