// Package schemes joins the Fetchers of all schemes into one client.
package schemes

import (
	"net/url"

	"channeld.io/channeld/internal/source/fetch"
	"channeld.io/channeld/internal/source/fetch/chartrepo"
	"channeld.io/channeld/internal/source/fetch/git"
	"channeld.io/channeld/internal/source/fetch/oci"
	"channeld.io/channeld/internal/source/fetch/s3"
	"channeld.io/channeld/internal/source/fetch/web"
	"channeld.io/channeld/pkg/address"
)

// NewClient returns a client that can fetch any address. It makes no request.
// source is the http(s) URL of the source, whose server may get the source's credentials, or nil.
func NewClient(source *url.URL, options fetch.Options) (*fetch.Client, error) {
	transport, err := fetch.NewTransport(source, options)
	if err != nil {
		return nil, err
	}
	fetchers := fetch.Fetchers{
		address.HTTP: web.New(transport),
		address.Git:  git.New(transport),
		address.OCI:  oci.New(transport),
		address.S3:   s3.New(options),
	}
	fetchers[address.ChartRepository] = chartrepo.New(fetchers)
	return &fetch.Client{Fetchers: fetchers, Disk: fetch.UserDiskCache()}, nil
}
