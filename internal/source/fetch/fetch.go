// Package fetch holds what all ways of fetching a remote address share: the Fetcher interface, snapshots, the
// HTTP transport and the disk cache. Each scheme has its Fetcher in a subpackage, and package schemes joins them.
//
// Nothing here parses a manifest. No error holds a credential, the query of a URL, or text from a server.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"channeld.io/channeld/pkg/address"
)

const (
	// AnswerTimeout is how long a server may take to begin its answer.
	AnswerTimeout = 20 * time.Second
	// fetchTimeout is how long a whole fetch may take.
	fetchTimeout = 2 * time.Minute
)

var errTooSlow = fmt.Errorf("the fetch has taken longer than the limit of %s", fetchTimeout)

// Options say how to reach servers.
type Options struct {
	// AllowHTTP permits plain HTTP to other hosts than this machine.
	AllowHTTP bool
	// TokenFile holds a token. The token is sent only to the host of the source itself.
	TokenFile string
	// CAFile holds certificates to trust in addition to the system's.
	CAFile string
	// SSHKeyFile and KnownHostsFile replace the user's SSH agent and known hosts.
	SSHKeyFile, KnownHostsFile string
}

// Fetcher fetches the addresses of one scheme. It is safe for concurrent use.
type Fetcher interface {
	// Fetch returns what is at the request's address now. If nothing has changed since the request's Known
	// snapshot, Fetch makes only one cheap request, and returns a snapshot with the same content.
	Fetch(context.Context, Request) (*Snapshot, error)
}

// Fetchers holds the Fetcher for each kind of address.
type Fetchers map[address.Kind]Fetcher

// Request asks for what is at an address now.
type Request struct {
	address.Address
	// Known is the last snapshot of the address, or nil.
	Known *Snapshot
	// BypassCaches asks HTTP caches to check with the origin server before they answer.
	BypassCaches bool
	// IsSource is set for the source itself, and not for an address that the source refers to.
	IsSource bool
}

// Client is a Fetcher for all schemes. It adds a timeout and the disk cache, and names the address in errors.
type Client struct {
	Fetchers Fetchers
	Disk     DiskCache
}

// Fetch implements Fetcher.
func (c *Client) Fetch(ctx context.Context, request Request) (*Snapshot, error) {
	// The branch of a source changes too often to be worth writing to disk.
	isRepository := request.Kind == address.Git || request.Kind == address.OCI
	cached := request.Pinned() || isRepository && !request.IsSource
	if request.Known == nil && cached {
		request.Known = c.Disk.load(request.Address)
	}
	if request.Known != nil && request.Pinned() {
		return request.Known, nil
	}

	ctx, stop := context.WithTimeoutCause(ctx, fetchTimeout, errTooSlow)
	defer stop()
	snapshot, err := c.Fetchers[request.Kind].Fetch(ctx, request)
	if err != nil {
		if errors.Is(context.Cause(ctx), errTooSlow) {
			err = errTooSlow
		}
		request.Dir = ""
		return nil, fmt.Errorf("%s: %w", request.Address, WithoutURL(err))
	}
	if cached && snapshot != request.Known {
		c.Disk.store(request.Address, snapshot)
	}
	return snapshot, nil
}
