package render

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// These annotations are valid only in a kustomization or in a Chart.yaml.
const (
	SplitAnnotation       = "channeld.io/split"
	NamespaceAnnotation   = "channeld.io/namespace"
	ReleaseNameAnnotation = "channeld.io/release-name"
)

// splitResources is the only valid value of SplitAnnotation.
const splitResources = "resources"

// Annotations are the annotations of a kustomization or a Chart.yaml. They apply to the whole addon.
type Annotations map[string]string

// Check reports unknown keys and invalid values among channeld's annotations. own lists the keys
// that this kind of file may have besides spec.AddonAnnotations.
func (a Annotations) Check(file string, own ...string) error {
	at, known := manifest.Position{File: file}, slices.Concat(own, spec.AddonAnnotations())
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(a)) {
		switch value := a[key]; {
		case !strings.HasPrefix(key, "channeld.io/"):
		case !slices.Contains(known, key):
			errs = append(errs, at.Errorf("annotation %q is none of %s", key, strings.Join(known, ", ")))
		case key == SplitAnnotation && value != splitResources:
			errs = append(errs, at.Errorf("annotation %s is %q: use %s", key, value, splitResources))
		case key == manifest.SubstituteAnnotation && value != manifest.SubstituteDisabled:
			errs = append(errs, at.Errorf("annotation %s is %q: use %s", key, value, manifest.SubstituteDisabled))
		case key == NamespaceAnnotation && len(validation.IsDNS1123Label(value)) > 0:
			errs = append(errs, at.Errorf("annotation %s: %q is not the name of a namespace", key, value))
		}
	}
	return errors.Join(errs...)
}

// Literal reports whether the annotations turn the substitution of variables off.
func (a Annotations) Literal() bool { return manifest.LiteralMarkers.In(nil, a) != "" }
