package live

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	"channeld.io/channeld/internal/base/generations"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Reader reads the cluster objects that a source is rendered from. It keeps each answer, and asks the server again
// only if the objects may have changed. It is safe for concurrent use.
type Reader struct {
	Connection *Connection
	// Changed is optional. If it is set, the reader watches all that it reads, and calls Changed on any change.
	Changed func()

	mu       sync.Mutex
	readings generations.Map[selection, *reading]
}

// selection is the key of a reading. Its name is empty for a list.
type selection struct {
	manifest.ID
	version string
}

// served is the key of the reading that holds the cluster's API discovery.
var served = selection{}

// reading is one answer from the server, with the watches that tell when the answer is out of date.
type reading struct {
	mu      sync.Mutex
	fresh   atomic.Bool
	feeds   []*Feed
	objects []*unstructured.Unstructured
	catalog *cluster.Catalog
}

// Age forgets what has not been read since the last call.
func (r *Reader) Age() {
	r.mu.Lock()
	unused := r.readings.Age()
	r.mu.Unlock()
	for _, reading := range unused {
		go reading.close() // The reading may be locked by a request that is still waiting.
	}
}

// Forget drops all answers, so that each next read asks the server again.
func (r *Reader) Forget() {
	r.Age()
	r.Age()
}

func (r *Reader) readingOf(key selection) *reading {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, found := r.readings.Get(key)
	if !found {
		known = &reading{}
		r.readings.Put(key, known)
	}
	return known
}

func (g *reading) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closeFeeds()
}

func (g *reading) closeFeeds() {
	for _, feed := range g.feeds {
		feed.Close()
	}
	g.feeds = nil
}

// refresh calls read unless the last answer is fresh. It starts the watches before the read, so that they miss no
// change.
func (r *Reader) refresh(ctx context.Context, g *reading, read func() error, watched ...cluster.Query) error {
	if g.fresh.Swap(true) {
		return nil
	}
	err := r.watch(ctx, g, watched)
	// If the account may read the objects but not watch them, they are read again at each poll.
	if apierrors.IsForbidden(err) {
		g.fresh.Store(false)
		err = nil
	}
	if err == nil {
		err = read()
	}
	if err != nil {
		g.fresh.Store(false)
	}
	return err
}

func (r *Reader) watch(ctx context.Context, g *reading, queries []cluster.Query) error {
	watching := len(g.feeds) == len(queries)
	for _, feed := range g.feeds {
		watching = watching && feed.Current()
	}
	if r.Changed == nil || watching {
		return nil
	}
	g.closeFeeds()
	for _, query := range queries {
		feed, err := r.Connection.Open(ctx, query, func(Change) {
			g.fresh.Store(false)
			r.Changed()
		})
		if err != nil {
			return err
		}
		g.feeds = append(g.feeds, feed)
	}
	return nil
}

// Read returns the object with an ID. If the ID has no name, Read returns all objects of that kind in that namespace.
// An empty version means the preferred version. The caller must not change the objects.
func (r *Reader) Read(ctx context.Context, id manifest.ID, version string) ([]*unstructured.Unstructured, error) {
	resource, err := r.Find(ctx, id, version)
	if errors.Is(err, cluster.ErrNotServed) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	id = id.InScope(resource.Namespaced, "")
	query := cluster.Query{Kind: id.GroupKind(), Version: version, Namespace: id.Namespace}
	if id.Name != "" {
		query.Fields = fields.OneTermEqualSelector("metadata.name", id.Name).String()
	}
	g := r.readingOf(selection{id, version})
	g.mu.Lock()
	defer g.mu.Unlock()
	err = r.refresh(ctx, g, func() (err error) {
		g.objects, err = r.fetch(ctx, resource, id, query)
		return err
	}, query)
	return g.objects, err
}

func (r *Reader) fetch(
	ctx context.Context, resource cluster.Resource, id manifest.ID, query cluster.Query,
) (objects []*unstructured.Unstructured, err error) {
	if id.Name != "" {
		object, err := r.Connection.Objects(resource, id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		return []*unstructured.Unstructured{object}, err
	}
	query.Content = true
	_, err = r.Connection.Visit(ctx, query, func(listed metav1.Object) error {
		object, _ := listed.(*unstructured.Unstructured)
		objects = append(objects, object)
		return nil
	})
	return objects, err
}

// Find returns the resource that serves a kind. A cluster.ErrNotServed from Find is never due to old discovery data.
func (r *Reader) Find(ctx context.Context, id manifest.ID, version string) (cluster.Resource, error) {
	catalog, err := r.Catalog(ctx, id.Group)
	if err != nil {
		return cluster.Resource{}, err
	}
	return catalog.Find(id.GroupKind(), version)
}

// AnyGroup stands for all API groups.
const AnyGroup = "*"

// Catalog returns a catalog that is up to date for an API group.
func (r *Reader) Catalog(ctx context.Context, group string) (*cluster.Catalog, error) {
	if !manifest.IsCustomGroup(group) {
		return r.Connection.Catalog(ctx)
	}
	g := r.readingOf(served)
	g.mu.Lock()
	defer g.mu.Unlock()
	// With a field selector, a feed also reports changes of status, such as a CRD that becomes established.
	const named = "metadata.name!="
	err := r.refresh(ctx, g, func() (err error) {
		g.catalog, err = r.Connection.CompleteCatalog(ctx)
		return err
	}, cluster.Query{Kind: manifest.CRD, Fields: named}, cluster.Query{Kind: manifest.APIService, Fields: named})
	return g.catalog, err
}
