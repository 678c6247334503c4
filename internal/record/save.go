package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

func (s *Store) write(ctx context.Context, state State) error {
	if s.data.err != nil {
		return s.data.err
	}
	next := storedData{read: true, format: strconv.Itoa(Format), serial: "1", state: &state}
	if serial, err := strconv.Atoi(s.data.serial); err == nil {
		next.serial = strconv.Itoa(serial + 1)
	}
	meta := s.metadata()
	opening := s.patchOpening(meta, next)
	patch, err := s.encoder.appendState(append(s.patch[:0], opening...), state)
	if err != nil {
		return err
	}
	const closing = `"}}]`
	patch = append(patch, closing...)
	s.patch = patch
	next.escapedState = s.patch[len(opening) : len(s.patch)-len(closing)]
	if meta != nil && next.format == s.data.format && slices.Equal(next.escapedState, s.data.escapedState) {
		return nil
	}

	if meta == nil {
		meta, err = s.create(ctx, next)
	} else {
		meta, err = s.sendPatch(ctx, s.patch)
	}
	s.remember(meta, err)
	if err != nil {
		s.patch = nil // The transport may still be reading the buffer, so it cannot be reused.
		s.data.unanswered = &next
		return fmt.Errorf("writing the record: %w", err)
	}
	next.escapedState = append(s.data.escapedState[:0], next.escapedState...)
	s.setData(next)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.restsUntil = restAfter(s.restsUntil, len(next.escapedState), time.Now())
	return nil
}

// patchOpening returns a JSON patch up to the first character of the state.
func (s *Store) patchOpening(meta *metav1.ObjectMeta, next storedData) string {
	if meta == nil {
		return ""
	}
	unchanged := testOperation("/metadata/resourceVersion", meta.ResourceVersion)
	if next.serial != "1" {
		unchanged = testOperation("/data/"+serialKey, s.data.serial)
	}
	return fmt.Sprintf(`[%s,%s,{"op":"add","path":"/data","value":{%q:%q,%q:%q,%q:"`,
		testOperation("/metadata/uid", string(meta.UID)), unchanged, formatKey, next.format, serialKey, next.serial, stateKey)
}

func testOperation(path, value string) string {
	text, _ := marshal(map[string]string{"op": "test", "path": path, "value": value}) // Strings always encode.
	return text
}

// sendPatch sends a JSON patch, and asks for metadata only in reply.
func (s *Store) sendPatch(ctx context.Context, patch []byte) (*metav1.ObjectMeta, error) {
	resource := corev1.SchemeGroupVersion.WithResource("configmaps")
	configMaps := s.Connection.Metadata.Resource(resource).Namespace(s.Namespace)
	options := metav1.PatchOptions{FieldManager: cluster.FieldManager}
	stored, err := configMaps.Patch(ctx, s.ID().Name, types.JSONPatchType, patch, options)
	if apierrors.IsInvalid(err) { // The server answers so if a test operation of the patch fails.
		return nil, apierrors.NewConflict(resource.GroupResource(), s.ID().Name, errors.New("somebody else has written it"))
	} else if err != nil {
		return nil, err
	}
	return &stored.ObjectMeta, nil
}

func (s *Store) create(ctx context.Context, data storedData) (*metav1.ObjectMeta, error) {
	var state string
	if err := json.Unmarshal([]byte(`"`+string(data.escapedState)+`"`), &state); err != nil {
		return nil, err
	}
	s.mu.Lock()
	controls := s.orphaned
	s.mu.Unlock()
	stored, err := s.configMaps().Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name:        s.ID().Name,
			Labels:      map[string]string{manifest.RecordLabel: s.Channel},
			Annotations: controls,
		},
		Data: map[string]string{formatKey: data.format, serialKey: data.serial, stateKey: state},
	}, metav1.CreateOptions{FieldManager: cluster.FieldManager})
	if err != nil {
		return nil, err
	}
	return &stored.ObjectMeta, nil
}

// Delete removes the record.
func (s *Store) Delete(ctx context.Context) error {
	if err := s.configMaps().Delete(ctx, s.ID().Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting the record: %w", err)
	}
	return nil
}
