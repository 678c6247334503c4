package secrets

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/phrase"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// namesShown is how many objects a notice names.
const namesShown = 10

// Skipper takes out of a channel what cannot be compared with a cluster when the values of
// Secrets are unknown. The zero value is ready.
type Skipper struct {
	// secrets names the skipped Secrets, and partial names the other objects that have sensitive fields.
	secrets, partial []string
	hooks            int
}

// Skip marks the Secrets of one addon as not to be applied. It also marks the hooks of each release
// that has sensitive values, because nobody can tell whether those hooks are due. Skip replaces
// items of objects, and changes no object.
func (s *Skipper) Skip(objects []*manifest.Object) {
	unsure := sets.New[manifest.ReleaseKey]()
	for _, object := range objects {
		if object.Release != "" && (object.Sensitive || hasSensitiveFields(object)) {
			unsure.Insert(object.Release)
		}
	}
	for i, object := range objects {
		switch {
		case object.Skip != "":
		case object.GroupKind() == manifest.Secret:
			s.secrets, objects[i] = append(s.secrets, object.String()), skipped(object)
		case object.Hook != nil && unsure.Has(object.Release):
			s.hooks, objects[i] = s.hooks+1, skipped(object)
		case hasSensitiveFields(object):
			s.partial = append(s.partial, object.String())
		}
	}
}

// Notice tells the user what Skip has left out.
func (s *Skipper) Notice() string {
	parts := []string{"whether any Secret would be created, changed or deleted"}
	if len(s.secrets) > 0 {
		parts[0] += ", such as " + phrase.Some(s.secrets, namesShown)
	}
	if len(s.partial) > 0 {
		parts = append(parts, "the sensitive fields of "+phrase.Some(s.partial, namesShown))
	}
	if s.hooks > 0 {
		parts = append(parts, "the hooks of charts with sensitive values")
	}
	return spec.SkippedSecret + " has left out " + strings.Join(parts, "; ")
}

func hasSensitiveFields(object *manifest.Object) bool {
	return object.Annotations[manifest.SensitiveAnnotation] != ""
}

func skipped(object *manifest.Object) *manifest.Object {
	marked := *object
	marked.Skip = spec.SkippedSecret
	return &marked
}
