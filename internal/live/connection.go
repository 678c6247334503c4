// Package live knows which objects of one channel are in a cluster. It lists and watches by the channel's label, and
// keeps a small summary of each object.
package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"channeld.io/channeld/pkg/cluster"
)

// requestTimeout is the API server's own limit on any request other than a watch.
const requestTimeout = time.Minute

// Connection holds the clients for one cluster. The clients share one transport.
type Connection struct {
	*cluster.Client
	Core   corev1.CoreV1Interface
	Leases coordinationv1.LeasesGetter

	// streams is the client for watches. It has no timeout.
	streams   cluster.Client
	discovery *discovery.DiscoveryClient

	mu          sync.Mutex
	version     string
	versionAsOf *cluster.Catalog
}

// Connect creates the clients. It makes no request.
func Connect(config *rest.Config) (*Connection, error) {
	config = rest.CopyConfig(config)
	// The server's priority and fairness limits the request rate. client-go waits and retries after a 429.
	config.QPS = -1
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	transport = warmUpTransport{transport}
	bounded, unbounded := &http.Client{Transport: transport, Timeout: requestTimeout}, &http.Client{Transport: transport}
	c := &Connection{Client: &cluster.Client{}}
	var errs [7]error
	c.discovery, errs[0] = discovery.NewDiscoveryClientForConfigAndClient(config, bounded)
	c.Dynamic, errs[1] = dynamic.NewForConfigAndClient(config, bounded)
	c.Metadata, errs[2] = metadata.NewForConfigAndClient(config, bounded)
	c.Core, errs[3] = corev1.NewForConfigAndClient(config, bounded)
	c.Leases, errs[4] = coordinationv1.NewForConfigAndClient(config, bounded)
	c.streams.Dynamic, errs[5] = dynamic.NewForConfigAndClient(config, unbounded)
	c.streams.Metadata, errs[6] = metadata.NewForConfigAndClient(config, unbounded)
	c.Discovery = c.discovery
	return c, errors.Join(errs[:]...)
}

// KubernetesVersion returns the server's version. It asks the server again after each new discovery. A restart of the
// server causes a new discovery, so an upgrade is noticed.
func (c *Connection) KubernetesVersion(ctx context.Context) (string, error) {
	catalog, err := c.Catalog(ctx)
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.versionAsOf != catalog {
		info, err := c.discovery.ServerVersionWithContext(ctx)
		if err != nil {
			return "", fmt.Errorf("asking the API server for its version: %w", err)
		}
		c.version, c.versionAsOf = info.GitVersion, catalog
	}
	return c.version, nil
}

// Transient reports whether the same request may succeed in a moment.
func Transient(err error) bool {
	if status := apierrors.APIStatus(nil); errors.As(err, &status) {
		s := status.Status()
		switch s.Code {
		case http.StatusConflict, http.StatusGone, http.StatusTooManyRequests, http.StatusNotFound, http.StatusUnauthorized:
			return true
		case http.StatusForbidden: // A Pod is refused until its namespace has a default service account.
			return strings.Contains(s.Message, "error looking up service account")
		default:
			// The server also answers with a 500 if a field is not in its schema. A retry does not fix that.
			unknownField := strings.Contains(s.Message, "failed to create typed patch object")
			return s.Code >= http.StatusInternalServerError && !unknownField
		}
	}
	var network net.Error
	return errors.As(err, &network) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}
