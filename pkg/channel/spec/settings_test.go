package spec

import (
	"reflect"
	"testing"
	"time"

	"channeld.io/channeld/pkg/manifest"
)

func TestTheFingerprintThatClustersStoreDoesNotChange(t *testing.T) {
	for want, settings := range map[string]Settings{
		`[null,null,false,null,null]`: {},
		`[null,["dns"],true,{"a":"b"},null]1m0s true`: {
			DependsOn: []string{"dns"},
			Wait:      true,
			Selector:  map[string]string{"a": "b"},
			Rollback:  Rollback{After: new(time.Minute), Migrates: new(true)},
		},
	} {
		if got, err := settings.Fingerprint(); got != want || err != nil {
			t.Errorf("got %s, %v, want %s", got, err, want)
		}
	}
}

func TestANewSettingIsInTheFingerprintOnlyWhenItIsSet(t *testing.T) {
	type later struct {
		TargetNamespace string
		Patches         []string
	}
	for want, settings := range map[string]later{
		"":                          {},
		"\nTargetNamespace=\"dns\"": {TargetNamespace: "dns"},
		"\nPatches=[\"a\"]":         {Patches: []string{"a"}},
	} {
		if got, err := fieldsInUse(reflect.ValueOf(settings)); got != want || err != nil {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}

func TestAnnotationsOfOneAddonMustAgree(t *testing.T) {
	const after, migrates = manifest.RollbackAfterAnnotation, manifest.MigratesAnnotation
	for name, test := range map[string]struct {
		key, first, second string
		fails              bool
	}{
		"the same time":    {after, "60s", "1m", false},
		"two times":        {after, "1m", "2m", true},
		"true and false":   {migrates, "true", "false", true},
		"not a boolean":    {migrates, "true", "yes", true},
		"two dependencies": {manifest.DependsOnAnnotation, "a", "b", false},
	} {
		var settings Settings
		if err := settings.TakeAnnotations(map[string]string{test.key: test.first}); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if err := settings.TakeAnnotations(map[string]string{test.key: test.second}); (err != nil) != test.fails {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
