package record

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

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

// Store reads and writes one channel's record. It is safe for concurrent use.
type Store struct {
	Connection *live.Connection
	Namespace  string
	Channel    string
	// Changed is optional. If it is set, the store watches the record, and calls Changed when somebody else changes the
	// record.
	Changed func()
	// PollRequested is optional. The store calls it before Changed if the PollRequest control has a new value.
	PollRequested func()

	// busy is held while the record is read or written. It guards the other fields of this group.
	busy    sync.Mutex
	data    storedData
	encoder encoder
	patch   []byte
	saveErr error
	saves   atomic.Int64
	// generation counts how often a read has found a record that this store has not written.
	generation atomic.Int64

	mu sync.Mutex
	// meta is the record's metadata as last read or written. It is nil if there is no record.
	meta *metav1.ObjectMeta
	// orphaned are the annotations of a record that has been deleted. Their controls stay in force, and are put on the
	// next record.
	orphaned map[string]string
	// known is false until the record has been read, and after a request that failed.
	known bool
	saved *State
	feed  *live.Feed
	// restsUntil spaces out the writes of a large record.
	restsUntil time.Time
}

// storedData is the ConfigMap's data, as last read or written.
type storedData struct {
	read           bool
	format, serial string
	escapedState   []byte
	err            error
	// unanswered is a write that has failed, but may still have reached the server.
	unanswered *storedData
	state      *State
}

func (d storedData) sameAs(other storedData) bool {
	return d.read == other.read &&
		d.format == other.format &&
		d.serial == other.serial &&
		string(d.escapedState) == string(other.escapedState)
}

// ID names the record.
func (s *Store) ID() manifest.ID {
	return manifest.NewID(manifest.ConfigMap, s.Namespace, namePrefix+s.Channel)
}

func (s *Store) configMaps() typedcorev1.ConfigMapInterface {
	return s.Connection.Core.ConfigMaps(s.Namespace)
}

// Load returns the state, or nil if the record is missing or damaged. The caller must not change the state.
func (s *Store) Load(ctx context.Context) (*State, error) {
	s.busy.Lock()
	defer s.busy.Unlock()
	err := s.read(ctx)
	return s.data.state, err
}

// Reload finds out whether somebody else has written the record; see Draft.Replaced. It makes no request while a
// watch shows no change. It does not wait for a write that is under way: Changed is called afterwards if need be.
func (s *Store) Reload(ctx context.Context) error {
	if !s.busy.TryLock() {
		go s.tellIfChanged()
		return nil
	}
	defer s.busy.Unlock()
	return s.read(ctx)
}

func (s *Store) read(ctx context.Context) error {
	if err := s.watch(ctx); err != nil {
		return fmt.Errorf("reading the record: %w", err)
	}
	if s.upToDate() {
		return s.data.err
	}
	return s.fetch(ctx)
}

// fetch asks the server for the record, and notices whether somebody else has written it.
func (s *Store) fetch(ctx context.Context) error {
	stored, err := s.configMaps().Get(ctx, s.ID().Name, metav1.GetOptions{})
	found := storedData{read: true}
	var meta *metav1.ObjectMeta
	switch {
	case err == nil:
		meta = &stored.ObjectMeta
		found.format, found.serial = stored.Data[formatKey], stored.Data[serialKey]
		found.escapedState = []byte(escaper.Replace(stored.Data[stateKey]))
	case !apierrors.IsNotFound(err):
		s.remember(nil, err)
		return fmt.Errorf("reading the record: %w", err)
	}
	switch {
	case found.sameAs(s.data) && s.data.err == nil:
		found.state = s.data.state
	case s.data.unanswered != nil && found.sameAs(*s.data.unanswered):
		found.state = s.data.unanswered.state
	default:
		s.generation.Add(1)
		if meta != nil {
			found.state, found.err = s.decode(stored)
		}
	}
	s.setData(found)
	s.remember(meta, nil)
	return found.err
}

func (s *Store) decode(stored *corev1.ConfigMap) (*State, error) {
	state, err := decode(stored.Data)
	switch {
	case err == nil:
		return state, nil
	case !errors.Is(err, errDamaged):
	case stored.Labels[manifest.RecordLabel] == s.Channel:
		return nil, nil
	default:
		err = errors.New("it is not channeld's, and has the name that this channel's record needs: choose another --channel")
	}
	return nil, fmt.Errorf("%s: %w", s.ID(), err)
}

func (s *Store) watch(ctx context.Context) error {
	s.mu.Lock()
	current := s.feed.Current()
	s.mu.Unlock()
	if s.Changed == nil || current {
		return nil
	}
	byName := fields.OneTermEqualSelector("metadata.name", s.ID().Name).String()
	query := cluster.Query{Kind: manifest.ConfigMap, Namespace: s.Namespace, Fields: byName}
	feed, err := s.Connection.Open(ctx, query, s.observed)
	s.mu.Lock()
	defer s.mu.Unlock()
	// Versions cannot be compared across a restore of etcd, so the record is read again.
	s.feed, s.known = feed, false
	return err
}

// Rewatch makes the next Reload start a new watch.
func (s *Store) Rewatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.feed != nil {
		s.feed.Close()
	}
}

// observed reports a change of the record, unless this store has made the change. Otherwise each pass would start
// another pass by saving its result.
func (s *Store) observed(change live.Change) {
	// A control must not wait for a write that hangs.
	if change.Before != nil && change.After != nil && !maps.Equal(change.Before.Annotations, change.After.Annotations) {
		const key = string(PollRequest)
		if s.PollRequested != nil && change.Before.Annotations[key] != change.After.Annotations[key] {
			s.PollRequested()
		}
		s.Changed()
	}
	go s.tellIfChanged()
}

// tellIfChanged calls Changed if somebody else has written the record. It first waits for a write that is under way,
// so that the watch event of that write is not mistaken for somebody else's change.
func (s *Store) tellIfChanged() {
	s.busy.Lock()
	changed := s.Changed != nil && !s.upToDate()
	s.busy.Unlock()
	if changed {
		s.Changed()
	}
}

func (s *Store) upToDate() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.known || !s.feed.Current() {
		return false
	}
	watched := s.feed.Object(s.ID())
	if watched == nil || s.meta == nil {
		return watched == nil && s.meta == nil
	}
	return !live.Newer(watched.ResourceVersion, s.meta.ResourceVersion)
}

// remember stores the metadata from a reply. After a failed request, the next Reload asks the server again.
func (s *Store) remember(meta *metav1.ObjectMeta, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known = err == nil
	if !s.known {
		return
	}
	if meta == nil && s.meta != nil {
		s.orphaned = s.meta.Annotations
	}
	s.meta = meta
}

func (s *Store) setData(data storedData) {
	s.data = data
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saved = data.state
}

func (s *Store) metadata() *metav1.ObjectMeta {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.meta
}

// Saved returns the state as it was last read or written, or nil if there is none.
func (s *Store) Saved() *State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.saved
}

// Exists reports whether a record has been found or written, even if the record is damaged.
func (s *Store) Exists() bool { return s.metadata() != nil }

// Reference names the record as the subject of an Event.
func (s *Store) Reference() corev1.ObjectReference {
	reference := corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: s.Namespace, Name: s.ID().Name}
	if meta := s.metadata(); meta != nil {
		reference.UID = meta.UID
	}
	return reference
}

// Require is like Load, but returns an error if the record is missing or damaged.
func (s *Store) Require(ctx context.Context) (*State, error) {
	state, err := s.Load(ctx)
	switch {
	case err != nil || state != nil:
		return state, err
	case s.Exists():
		return nil, fmt.Errorf("%s is damaged: the next pass rebuilds it", s.ID())
	}
	const advice = "check --channel and --state-namespace"
	return nil, fmt.Errorf("channel %q has no record in namespace %s: %s", s.Channel, s.Namespace, advice)
}
