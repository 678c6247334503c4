package record

import (
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

const namePrefix = "channeld-"

// Store reads and writes one channel's record. Load and Save are for one
// goroutine; Controls may be called from any.
type Store struct {
	Connection *live.Connection
	Namespace  string
	Channel    string
	// Changed, if set, makes the store watch the record and is called when it changes.
	Changed func()

	// saving is held during a write, so that its echo is known for one.
	saving sync.Mutex

	mu     sync.Mutex
	stored *corev1.ConfigMap // as last read or written; nil if there is none
	known  bool
	feed   *live.Feed
}

// ID names the record.
func (s *Store) ID() manifest.ID {
	return manifest.NewID(manifest.ConfigMap, s.Namespace, namePrefix+s.Channel)
}

func (s *Store) configMaps() typedcorev1.ConfigMapInterface {
	return s.Connection.Core.ConfigMaps(s.Namespace)
}

// Load returns the state, which is the caller's to change, or nil if the record
// is missing or damaged. It makes no request while a watch shows no change.
func (s *Store) Load(ctx context.Context) (*State, error) {
	if s.Changed != nil && !s.feed.Current() {
		query := cluster.Query{Kind: manifest.ConfigMap, Namespace: s.Namespace, Fields: fields.OneTermEqualSelector("metadata.name", s.ID().Name).String()}
		feed, err := s.Connection.Open(ctx, query, s.observed)
		if err != nil {
			return nil, fmt.Errorf("reading the record: %w", err)
		}
		s.mu.Lock()
		s.feed = feed
		s.mu.Unlock()
	}
	if !s.upToDate() {
		stored, err := s.configMaps().Get(ctx, s.ID().Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			stored, err = nil, nil
		}
		if s.remember(stored, err); err != nil {
			return nil, fmt.Errorf("reading the record: %w", err)
		}
	}
	if s.stored == nil {
		return nil, nil
	}
	state, err := decode(s.stored.Data)
	switch {
	case !errors.Is(err, errDamaged):
	case s.stored.Labels[manifest.RecordLabel] == s.Channel:
		return nil, nil
	default:
		err = errors.New("it is not channeld's, and has the name that this channel's record needs: choose another --channel")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.ID(), err)
	}
	return state, nil
}

// observed passes on a change unless it is our own. A pass that starts another by
// reporting on itself would never rest.
func (s *Store) observed() {
	s.saving.Lock()
	defer s.saving.Unlock()
	if !s.upToDate() {
		s.Changed()
	}
}

func (s *Store) upToDate() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.known || !s.feed.Current() {
		return false
	}
	watched := s.feed.Get(s.ID())
	if watched == nil || s.stored == nil {
		return watched == nil && s.stored == nil
	}
	return !live.Newer(watched.ResourceVersion, s.stored.ResourceVersion)
}

// remember keeps a reply. After a failed request the next Load asks again.
func (s *Store) remember(stored *corev1.ConfigMap, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known = err == nil; s.known {
		s.stored = stored
	}
}

// Exists reports whether the last Load or Save found a record, be it damaged.
func (s *Store) Exists() bool { return s.stored != nil }

// Reference names the record as the subject of an Event.
func (s *Store) Reference() corev1.ObjectReference {
	reference := corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: s.Namespace, Name: s.ID().Name}
	if s.stored != nil {
		reference.UID = s.stored.UID
	}
	return reference
}

// Require is Load for a command that has nothing to work on without the record.
func (s *Store) Require(ctx context.Context) (*State, error) {
	state, err := s.Load(ctx)
	switch {
	case err != nil || state != nil:
		return state, err
	case s.Exists():
		return nil, fmt.Errorf("%s is damaged: the next pass rebuilds it", s.ID())
	}
	return nil, fmt.Errorf("channel %q has no record in namespace %s: check --channel and --state-namespace", s.Channel, s.Namespace)
}
