package nulls

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"
)

func decode(t *testing.T, text string) (decoded map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &decoded); err != nil {
		t.Fatal(err)
	}
	return decoded
}

func TestOnlyTheRefusedNullsAreDropped(t *testing.T) {
	const (
		whole       = "spec: {kept: null, ports: [{name: null, port: 1}]}"
		withoutName = "spec: {kept: null, ports: [{port: 1}]}"
		prefix      = "failed to create typed patch object (a/b; example.com/v1, Kind=Widget): "
		unknown     = ": field not declared in schema"
	)
	wrongType := field.Invalid(field.NewPath("spec.ports[0].name"), "null", `must be of type string: "null"`)
	for name, test := range map[string]struct {
		refusal error
		want    string
	}{
		"no refusal":          {nil, whole},
		"a null of no type":   {apierrors.NewInvalid(schema.GroupKind{}, "b", field.ErrorList{wrongType}), withoutName},
		"an item by index":    {errors.New(prefix + ".spec.ports[0].name" + unknown), withoutName},
		"an item by key":      {errors.New(prefix + `.spec.ports[id="a]. \"b",port=1].name` + unknown), withoutName},
		"a strict create":     {errors.New(`strict decoding error: unknown field "spec.ports[0].name"`), withoutName},
		"a field with values": {errors.New(prefix + ".spec.ports[0].port" + unknown), whole},
		"several fields": {
			errors.New(prefix + "errors:\n  .spec.kept" + unknown + "\n  .spec.ports[0].name" + unknown),
			"spec: {ports: [{port: 1}]}",
		},
	} {
		object := decode(t, whole)
		if dropped := DropRefused(object, test.refusal); dropped != (test.want != whole) {
			t.Errorf("%s: dropped is %t", name, dropped)
		}
		if diff := cmp.Diff(decode(t, test.want), object); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
