package record

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/cluster"
)

// Controls returns the newest known controls, from the last request or from the watch.
func (s *Store) Controls() Controls {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.meta == nil {
		return ParseControls(s.orphaned)
	}
	if watched := s.feed.Object(s.ID()); watched != nil && live.Newer(watched.ResourceVersion, s.meta.ResourceVersion) {
		return ParseControls(watched.Annotations)
	}
	return ParseControls(s.meta.Annotations)
}

// Has reports whether the record, as last read, has a control.
func (s *Store) Has(control Control) bool {
	meta := s.metadata()
	return meta != nil && metav1.HasAnnotation(*meta, string(control))
}

// Set gives a control a value, or removes it if the value is empty. It touches
// no other part of the record.
func (s *Store) Set(ctx context.Context, control Control, value string) error {
	patch := cluster.MetadataPatch{Annotations: map[string]*string{string(control): &value}}
	if value == "" {
		patch.Annotations[string(control)] = nil
	} else if invalid := ParseControls(map[string]string{string(control): value}).Invalid; len(invalid) > 0 {
		return errors.New(invalid[0])
	}
	return s.changeControls(func() (*metav1.ObjectMeta, error) {
		options := metav1.PatchOptions{FieldManager: cluster.FieldManager}
		stored, err := s.configMaps().Patch(ctx, s.ID().Name, types.MergePatchType, patch.JSON(), options)
		if err != nil {
			return nil, err
		}
		return &stored.ObjectMeta, nil
	})
}

// Withdraw removes a control, unless somebody has given it another value meanwhile.
func (s *Store) Withdraw(ctx context.Context, control Control, value string) error {
	path := "/metadata/annotations/" + strings.ReplaceAll(string(control), "/", "~1")
	patch := fmt.Appendf(nil, `[%s,{"op":"remove","path":%q}]`, testOperation(path, value), path)
	return s.changeControls(func() (*metav1.ObjectMeta, error) { return s.sendPatch(ctx, patch) })
}

func (s *Store) changeControls(send func() (*metav1.ObjectMeta, error)) error {
	s.busy.Lock()
	defer s.busy.Unlock()
	meta, err := send()
	s.remember(meta, err)
	if err != nil {
		return fmt.Errorf("writing to the record: %w", err)
	}
	return nil
}
