package spec

import (
	"encoding/json"
	"fmt"
	"reflect"

	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Settings say how channeld treats an addon. They come from the addon's entry in a channel
// file, and from annotations.
//
// A new field is part of the channel's digests without further work; see Fingerprint.
// Its zero value must mean that the source does not use the setting.
type Settings struct {
	// Prune says where the addon's leftover objects may be. Nil turns pruning off.
	Prune *pruner.PruneSpec
	// DependsOn names the addons that must be ready before this addon is applied.
	DependsOn []string
	// Wait delays the addon's prune until the addon is healthy.
	Wait bool
	// Selector holds the labels by which uninstall --selector chooses the addon.
	Selector map[string]string
	Rollback Rollback
	// KOps is set for an entry of a channel file, unless kOps has no use for the entry.
	KOps *KOps
}

// AddonAnnotations returns the annotations that a kustomization or a Chart.yaml may use
// for its whole addon.
func AddonAnnotations() []string {
	return []string{
		manifest.DependsOnAnnotation,
		manifest.SubstituteAnnotation,
		manifest.RollbackAfterAnnotation,
		manifest.MigratesAnnotation,
	}
}

// TakeAnnotations adds the settings from the annotations of one object, kustomization or
// chart. It fails if a value is invalid, or contradicts a value that was taken earlier.
func (s *Settings) TakeAnnotations(annotations map[string]string) error {
	if names := annotations[manifest.DependsOnAnnotation]; names != "" {
		s.DependsOn = append(s.DependsOn, manifest.SplitList(names)...)
	}
	return s.Rollback.Take(annotations[manifest.RollbackAfterAnnotation], annotations[manifest.MigratesAnnotation])
}

// Fingerprint returns a text that changes whenever a setting changes.
//
// Clusters store digests of this text, so the text must stay the same for a source that
// uses no new setting. For that reason the six fields that are named below have fixed
// places, and every other field is added by its name, only when it is set.
func (s Settings) Fingerprint() (string, error) {
	fixed, err := json.Marshal([]any{s.Prune, s.DependsOn, s.Wait, s.Selector, s.KOps})
	if err != nil {
		return "", err
	}
	text := string(fixed) + s.Rollback.String()
	s.Prune, s.DependsOn, s.Wait, s.Selector, s.KOps, s.Rollback = nil, nil, false, nil, nil, Rollback{}
	others, err := fieldsInUse(reflect.ValueOf(s))
	return text + others, err
}

// fieldsInUse returns the name and the JSON of each field of a struct that is not zero.
func fieldsInUse(settings reflect.Value) (text string, err error) {
	for field, value := range settings.Fields() {
		if value.IsZero() {
			continue
		}
		encoded, err := json.Marshal(value.Interface())
		if err != nil {
			return "", err
		}
		text += fmt.Sprintf("\n%s=%s", field.Name, encoded)
	}
	return text, nil
}
