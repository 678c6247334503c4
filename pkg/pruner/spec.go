package pruner

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// ErrBadSpec is wrapped by the errors for a malformed PruneSpec.
var ErrBadSpec = errors.New("bad prune entry")

// PruneSpec says where an addon's leftovers may be. A nil spec deletes nothing.
type PruneSpec struct {
	// Auto selects the addon's own objects, of every kind that the addon has ever had. Only channeld's record knows
	// those kinds, so [Prune] refuses Auto.
	Auto  bool       `json:"auto,omitempty"  yaml:"auto"`
	Kinds []KindSpec `json:"kinds,omitempty" yaml:"kinds"`
}

// KindSpec selects objects of one kind.
type KindSpec struct {
	Group string `json:"group,omitempty" yaml:"group"`
	Kind  string `json:"kind"            yaml:"kind"`
	// Namespaces limits the entry to these namespaces. If it is empty, the entry covers all namespaces.
	Namespaces []string `json:"namespaces,omitempty" yaml:"namespaces"`
	// LabelSelector can also select objects that channeld has not applied. An entry without a LabelSelector covers
	// only the addon's own objects, never all objects of the kind.
	LabelSelector string `json:"labelSelector,omitempty" yaml:"labelSelector"`
	FieldSelector string `json:"fieldSelector,omitempty" yaml:"fieldSelector"`
}

// GroupKind returns the entry's kind.
func (k KindSpec) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: k.Group, Kind: k.Kind}
}

// Selects reports whether the entry has a label selector of its own.
func (k KindSpec) Selects() bool {
	return strings.TrimSpace(k.LabelSelector) != ""
}

// Validate returns an ErrBadSpec if the entry is malformed.
func (k KindSpec) Validate() error {
	if k.Kind == "" {
		return fmt.Errorf("%w: it has no kind", ErrBadSpec)
	}
	if strings.Contains(k.Group, "/") {
		return fmt.Errorf("%w for %s: group %q: leave out the version", ErrBadSpec, k.Kind, k.Group)
	}
	for _, namespace := range k.Namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			return fmt.Errorf("%w for %s: %q is not the name of a namespace", ErrBadSpec, k.Kind, namespace)
		}
	}
	if _, err := labels.Parse(k.LabelSelector); err != nil {
		return fmt.Errorf("%w for %s: labelSelector: %w", ErrBadSpec, k.Kind, err)
	}
	if _, err := fields.ParseSelector(k.FieldSelector); err != nil {
		return fmt.Errorf("%w for %s: fieldSelector: %w", ErrBadSpec, k.Kind, err)
	}
	return nil
}
