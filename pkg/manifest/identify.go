package manifest

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/base/untyped"
)

// identify sets the object's ID and version from its fields.
func (o *Object) identify(fields map[string]any) error {
	metadata := untyped.Map(fields, "metadata")
	o.Skip = skipMarker(stringMap(metadata["labels"]), stringMap(metadata["annotations"]))
	if metadata["name"] == nil && metadata["generateName"] != nil {
		if o.Skip == "" {
			return errors.New("generateName would make a new object at every apply: set metadata.name")
		}
		// The object is never applied. It needs a name only for the notice that says so.
		metadata["name"] = metadata["generateName"]
	}
	var apiVersion string
	for _, field := range []struct {
		name  string
		value any
		into  *string
	}{
		{"apiVersion", fields["apiVersion"], &apiVersion},
		{"kind", fields["kind"], &o.Kind},
		{"metadata.name", metadata["name"], &o.Name},
		{"metadata.namespace", metadata["namespace"], &o.Namespace},
	} {
		text, isText := field.value.(string)
		if !isText && field.value != nil {
			return fmt.Errorf("%s %s", field.name, notText(field.value, false))
		}
		if text == "" && field.into != &o.Namespace {
			const advice = "if this is no manifest, name it in .channeldignore"
			return fmt.Errorf("%s is missing or misspelt; %s", field.name, advice)
		}
		*field.into = text
	}
	version, err := schema.ParseGroupVersion(apiVersion)
	if err != nil || version.Version == "" {
		return fmt.Errorf("apiVersion %q is neither VERSION nor GROUP/VERSION", apiVersion)
	}
	o.Group, o.Version = version.Group, version.Version
	problems := append(content.IsPathSegmentName(o.Name), content.IsPathSegmentName(o.Namespace)...)
	if len(problems) > 0 {
		return fmt.Errorf("%s: a name %s", o.ID, problems[0])
	}
	return nil
}
