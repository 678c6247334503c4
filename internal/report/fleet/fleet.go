// Package fleet reads the status of the channels of many clusters. `status` and `ui` show the same Fleet.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/status"
)

// Fleet is the documented shape of `status --all-contexts -o json`. Fields may be added
// to it, and never removed or given another meaning.
type Fleet struct {
	// Rows has a row for each channel of each cluster, and one row for a cluster that has no channel.
	Rows []Row `json:"clusters"`
}

// Row has either a Status or a Trouble.
type Row struct {
	Context string `json:"context"`
	*status.Status
	// Behind is a later revision that another cluster has of the same channel.
	Behind  string  `json:"behind,omitempty"`
	Trouble Trouble `json:"trouble,omitempty"`
	// Message says what to do about the Trouble, or what a wait was still waiting for.
	Message string `json:"message,omitempty"`
}

// Trouble is why a cluster has no status.
type Trouble string

// The troubles.
const (
	Unreachable Trouble = "unreachable"
	Forbidden   Trouble = "forbidden"
	Empty       Trouble = "empty"
	// Asking means that the cluster has not answered yet. Only the web page uses it, because the page does not wait
	// for a slow cluster.
	Asking Trouble = "asking"
)

// Cluster is one context of a kubeconfig.
type Cluster struct {
	Context string
	// Connect makes no request, and gives the same result each time.
	Connect func() (*live.Connection, error)
}

// Query says which channels to read, and how long a cluster has to answer.
type Query struct {
	// Channel is empty to read all channels.
	Channel, StateNamespace string
	Timeout                 time.Duration
}

// Read asks all clusters at once.
func Read(ctx context.Context, clusters []Cluster, query Query) Fleet {
	return Of(parallel.Map(clusters, len(clusters), func(c Cluster) []Row { return c.Read(ctx, query) })...)
}

// Read returns the cluster's rows within the query's timeout, even if a credential plugin hangs.
func (c Cluster) Read(ctx context.Context, query Query) []Row {
	ctx, stop := context.WithTimeout(ctx, query.Timeout)
	defer stop()
	var asking parallel.Background[string, []Row]
	rows, done := asking.Do(ctx, c.Context, func() []Row {
		rows, err := c.read(ctx, query)
		if err != nil {
			return []Row{c.troubled(err, query)}
		}
		return rows
	})
	if !done {
		return []Row{c.troubled(context.DeadlineExceeded, query)}
	}
	return rows
}

var errEmpty = errors.New("there is no channel")

func (c Cluster) read(ctx context.Context, query Query) ([]Row, error) {
	stores, err := c.stores(ctx, query)
	if err != nil {
		return nil, err
	}
	rows, errs := parallel.Try(stores, parallel.Requests, func(store *record.Store) (Row, error) {
		s, err := status.Read(ctx, store, "")
		return Row{Context: c.Context, Status: s}, err
	})
	return rows, cmp.Or(errs...)
}

func (c Cluster) stores(ctx context.Context, query Query) (stores []*record.Store, err error) {
	connection, err := c.Connect()
	if err != nil {
		return nil, err
	}
	states, err := record.Channels(ctx, connection, query.StateNamespace)
	for _, name := range slices.Sorted(maps.Keys(states)) {
		if query.Channel == "" || query.Channel == name {
			stores = append(stores, &record.Store{Connection: connection, Namespace: query.StateNamespace, Channel: name})
		}
	}
	if err == nil && len(stores) == 0 {
		err = errEmpty
	}
	return stores, err
}

func (c Cluster) troubled(err error, query Query) Row {
	row := Row{Context: c.Context, Trouble: Unreachable}
	switch {
	case errors.Is(err, errEmpty):
		row.Trouble = Empty
		row.Message = fmt.Sprintf("It has no %s in namespace %s: "+
			"deploy channeld or run channeld sync there, or pass another --state-namespace.",
			strings.TrimSpace("channel "+query.Channel), query.StateNamespace)
	case apierrors.IsForbidden(err):
		row.Trouble = Forbidden
		row.Message = fmt.Sprintf("You may not read the ConfigMaps and Leases of namespace %s: "+
			"ask for the role channeld-review, from deploy/review.", query.StateNamespace)
	case apierrors.IsUnauthorized(err):
		row.Trouble, row.Message = Forbidden, "It has refused your credentials: log in again."
	case errors.Is(err, context.DeadlineExceeded):
		row.Message = fmt.Sprintf("It has not answered within %s: "+
			"check your network or VPN, or raise --request-timeout.", query.Timeout)
	default:
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		row.Message = fmt.Sprintf("It cannot be read (%v): check that kubectl reaches it with this context.", err)
	}
	return row
}

// Of joins the rows of several clusters, and marks the rows that are behind.
func Of(clusters ...[]Row) Fleet {
	f := Fleet{Rows: slices.Concat(clusters...)}
	for i, row := range f.Rows {
		if row.Status != nil {
			f.Rows[i].Behind = f.laterThan(row.Status)
		}
	}
	return f
}

// Addons returns the sorted names of the addons of all clusters.
func (f Fleet) Addons() []string {
	names := sets.New[string]()
	for _, row := range f.Rows {
		for _, addon := range cmp.Or(row.Status, &status.Status{}).Addons {
			names.Insert(addon.Name)
		}
	}
	return sets.List(names)
}
