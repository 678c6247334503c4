// Package fetch fetches what an address names, with one Fetcher for each scheme.
// It parses no manifest. No error of it holds a credential, a URL's query or a server's own words.
package fetch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"oras.land/oras-go/v2/registry/remote/auth"

	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/channel"
)

const (
	answerTimeout = 20 * time.Second
	fetchTimeout  = 2 * time.Minute
)

var errTooSlow = fmt.Errorf("the fetch has taken longer than the limit of %s", fetchTimeout)

// Options say how to reach servers.
type Options struct {
	// AllowHTTP permits plain HTTP to other hosts than this one.
	AllowHTTP bool
	// TokenFile holds a token for the source's own host.
	TokenFile string
	// CAFile holds certificates to trust besides the system's.
	CAFile string
	// SSHKeyFile and KnownHostsFile take the place of the user's agent and known hosts.
	SSHKeyFile, KnownHostsFile string
}

// Fetcher gets content by one scheme. It is safe for concurrent use.
type Fetcher interface {
	// Fetch returns the request's Known, or its like, after one cheap exchange if nothing has changed.
	Fetch(context.Context, Request) (*Snapshot, error)
}

// Request asks for what is at an address now.
type Request struct {
	address.Address
	// Known is what was there before, or nil.
	Known *Snapshot
	// BypassCaches asks those on the way to check with the server first.
	BypassCaches bool
	// IsSource is set for the source itself, and not for something that it names.
	IsSource bool
}

// Snapshot is what was at an address at one moment. It never changes.
type Snapshot struct {
	channel.Remote
	// Tree is Remote.Files with its own type, which can list its entries.
	Tree *filetree.Tree
	// Ancestors are commits that the Revision contains, the nearest first.
	Ancestors []string
	Freshness Freshness
	// Uploaded is when a file last arrived, in a place where they arrive one by one.
	Uploaded time.Time

	// etag and etags are those of Data, and of each file of a bucket's Tree.
	etag  string
	etags map[string]string
	// advertised is what a git ref pointed to: the commit, or a tag of it. objects
	// are those of the commit's tree, which the next fetch is spared.
	advertised string
	objects    gitObjects
}

// Client fetches any address.
type Client struct {
	fetchers map[address.Kind]Fetcher
	disk     diskCache
}

// NewClient makes no request. source is the URL that a token and its own credentials are for, or nil.
func NewClient(source *url.URL, options Options) (*Client, error) {
	web, err := newWeb(source, options)
	if err != nil {
		return nil, err
	}
	c := &Client{disk: newDiskCache()}
	c.fetchers = map[address.Kind]Fetcher{
		address.HTTP:            &httpFetcher{web: web, notBefore: map[string]time.Time{}},
		address.Git:             &gitFetcher{web: web},
		address.OCI:             &ociFetcher{web: web, tokens: auth.NewCache()},
		address.S3:              s3Fetcher{&buckets{web: web, clients: map[string]*s3.Client{}}},
		address.ChartRepository: &chartFetcher{client: c},
	}
	return c, nil
}

// Fetch implements Fetcher, within the deadline, and with the disk's help.
func (c *Client) Fetch(ctx context.Context, request Request) (*Snapshot, error) {
	// A source's branch moves too often to be worth the write.
	kept := request.Pinned() || !request.IsSource && (request.Kind == address.Git || request.Kind == address.OCI)
	if request.Known == nil && kept {
		request.Known = c.disk.load(request.Address)
	}
	if request.Known != nil && request.Pinned() {
		return request.Known, nil
	}

	ctx, stop := context.WithTimeoutCause(ctx, fetchTimeout, errTooSlow)
	defer stop()
	snapshot, err := c.fetchers[request.Kind].Fetch(ctx, request)
	if err != nil {
		if errors.Is(context.Cause(ctx), errTooSlow) {
			err = errTooSlow
		}
		request.Dir = ""
		return nil, fmt.Errorf("%s: %w", request.Address, withoutURL(err))
	}
	if kept && snapshot != request.Known {
		c.disk.store(request.Address, snapshot)
	}
	return snapshot, nil
}

// withoutURL drops the text that net/http puts around an error, which has the URL's query.
func withoutURL(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withoutURL(withURL.Err)
	}
	return err
}

func fileSnapshot(data []byte) *Snapshot {
	return &Snapshot{Remote: channel.Remote{Data: data, Revision: sha256Of(data)}}
}

func sha256Of(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func treeSnapshot(entries []filetree.Entry, revision string) (*Snapshot, error) {
	tree, err := filetree.New(entries)
	return &Snapshot{Remote: channel.Remote{Files: tree, Revision: revision}, Tree: tree}, err
}
