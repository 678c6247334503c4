package kept

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

const (
	secretType = "channeld.io/kept"
	dataKey    = "part"
	// digestLabel is the label whose value is the content's record.Kept.Digest.
	digestLabel = "channeld.io/kept"
)

// Store reads and writes a channel's kept contents.
type Store struct{ Record *record.Store }

func (s Store) secrets() typedcorev1.SecretInterface {
	return s.Record.Connection.Core.Secrets(s.Record.Namespace)
}

func (s Store) nameOf(content record.Kept, part int) string {
	return fmt.Sprintf("%s-kept-%s-%d", s.Record.ID().Name, content.Digest, part)
}

// Put stores a content. It overwrites existing Secrets, and so also repairs a content that is damaged.
func (s Store) Put(ctx context.Context, packed Packed) error {
	for i, part := range packed.parts {
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Name:   s.nameOf(packed.Kept, i),
				Labels: map[string]string{manifest.RecordLabel: s.Record.Channel, digestLabel: packed.Digest},
			},
			Type: secretType,
			Data: map[string][]byte{dataKey: part},
		}
		_, err := s.secrets().Create(ctx, secret, metav1.CreateOptions{FieldManager: cluster.FieldManager})
		if apierrors.IsAlreadyExists(err) {
			_, err = s.secrets().Update(ctx, secret, metav1.UpdateOptions{FieldManager: cluster.FieldManager})
		}
		if err != nil {
			return cluster.Explain(manifest.NewID(manifest.Secret, s.Record.Namespace, secret.Name), nil, err)
		}
	}
	return nil
}

// Get reads a content. It returns ErrLost for any failure that a retry cannot fix.
func (s Store) Get(ctx context.Context, content record.Kept) (*Content, error) {
	var data []byte
	for i := range content.Parts {
		secret, err := s.secrets().Get(ctx, s.nameOf(content, i), metav1.GetOptions{})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return nil, ErrLost
		} else if err != nil {
			return nil, fmt.Errorf("reading the kept objects: %w", err)
		}
		data = append(data, secret.Data[dataKey]...)
	}
	return unpack(content, data)
}

// Digests returns the digests of the contents that a state still needs. state may be nil.
func Digests(state *record.State) sets.Set[string] {
	digests := sets.New[string]()
	for _, addon := range cmp.Or(state, &record.State{}).Addons {
		for _, content := range addon.Rollback.Contents() {
			digests.Insert(content.Digest)
		}
	}
	return digests
}

// Sweep deletes all kept contents whose digests are not in inUse.
func (s Store) Sweep(ctx context.Context, inUse sets.Set[string]) error {
	resource := corev1.SchemeGroupVersion.WithResource("secrets")
	secrets := s.Record.Connection.Metadata.Resource(resource).Namespace(s.Record.Namespace)
	selector := manifest.RecordLabel + "=" + s.Record.Channel + "," + digestLabel
	stored, err := secrets.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if apierrors.IsForbidden(err) {
		return nil // An account that may not list Secrets is taken to have kept no content.
	} else if err != nil {
		return fmt.Errorf("looking for kept objects: %w", err)
	}
	var errs []error
	for _, secret := range stored.Items {
		if inUse.Has(secret.Labels[digestLabel]) {
			continue
		}
		sameUID := metav1.NewPreconditionDeleteOptions(string(secret.UID))
		if err := secrets.Delete(ctx, secret.Name, *sameUID); err != nil && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("deleting kept objects: %w", err))
		}
	}
	return errors.Join(errs...)
}
