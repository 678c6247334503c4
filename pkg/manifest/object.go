// Package manifest turns the bytes of a YAML or JSON manifest into Kubernetes objects, each with its identity and
// the place where it was written.
//
// It accepts the files that kubectl accepts and gives the same objects. It refuses values that kubectl would
// silently drop or convert to another type. Errors never quote a value of a Secret.
package manifest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Object is one declared object. Its content is kept as JSON, which is several times smaller than nested maps. A
// caller may change the Namespace, Labels and Annotations of a copy; JSON and Unstructured reflect such changes.
type Object struct {
	ID
	Version     string
	Position    Position
	Labels      map[string]string
	Annotations map[string]string

	// Digest is equal for two objects that differ at most in their namespace,
	// however they were formatted.
	Digest string

	// Defines describes the kind that a CustomResourceDefinition adds. It is nil for other objects.
	Defines *Definition

	// SelfRemoving is set for a Job that the cluster deletes once it has run.
	SelfRemoving bool
	// Sensitive is set for a Secret, and for an object that looks like a Secret with a misspelt kind.
	Sensitive bool
	// Skip is the marker that says to neither apply nor prune the object, or "".
	Skip string
	// References are the objects that this object refers to, in no particular order.
	References []Reference
	// Release is the Helm release that the object was rendered for, or "".
	Release ReleaseKey
	// Hook is set if the object is an install or upgrade hook of its release.
	Hook *Hook
	// Substituted is set if every ${NAME} that remains in the object is known to be literal text.
	Substituted bool

	otherMetadata map[string]any
	body          []byte // a JSON object of everything but metadata
}

// Definition describes a custom kind.
type Definition struct {
	schema.GroupKind
	Namespaced bool
	// Versions are all the versions of the kind. Served are the versions that clients can use.
	Versions, Served []string
	// Storage is the version in which objects are written.
	Storage string
}

// DroppedVersion returns the first of the stored versions that the definition no longer has. The API server
// refuses such a definition, because it could not read the objects any more. A nil Definition drops nothing.
func (d *Definition) DroppedVersion(stored ...string) (version string, dropped bool) {
	for _, version := range stored {
		if d != nil && !slices.Contains(d.Versions, version) {
			return version, true
		}
	}
	return "", false
}

// Position is a place in a source. Line counts from 1 and is 0 when unknown.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Errorf returns an error that begins with the position.
func (p Position) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// JSON encodes the object, which must have come from Parse.
func (o *Object) JSON() []byte {
	metadata := map[string]any{"name": o.Name}
	maps.Copy(metadata, o.otherMetadata)
	if o.Namespace != "" {
		metadata["namespace"] = o.Namespace
	}
	if len(o.Labels) > 0 {
		metadata["labels"] = o.Labels
	}
	if len(o.Annotations) > 0 {
		metadata["annotations"] = o.Annotations
	}
	head := mustEncode(map[string]any{"metadata": metadata})
	head[len(head)-1] = ','
	return append(head, o.body[1:]...)
}

// Mentions reports whether the JSON of the object, apart from its metadata, contains a text.
// It is a quick way to tell that an object lacks a field.
func (o *Object) Mentions(text string) bool { return bytes.Contains(o.body, []byte(text)) }

// Annotated returns a copy of the object with one more annotation.
func (o *Object) Annotated(key, value string) *Object {
	annotated := *o
	annotated.Annotations = overlaid(o.Annotations, map[string]string{key: value})
	annotated.Digest = Hash(o.Digest, key, value)
	return &annotated
}

// Unstructured decodes the object into maps that the caller may change.
func (o *Object) Unstructured() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(o.JSON(), &u.Object); err != nil {
		panic(fmt.Sprintf("manifest: %s does not decode from its own encoding", o.ID))
	}
	return u
}

// mustEncode is for values that this package built, which always encode.
func mustEncode(fields map[string]any) []byte {
	encoded, err := json.Marshal(fields)
	if err != nil {
		panic(fmt.Sprintf("manifest: encoding parsed values: %v", err))
	}
	return encoded
}

// Hash returns 32 hexadecimal digits that identify a sequence of strings.
// Clusters store its results, so it must never change.
func Hash(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		h.Write([]byte(part))
		h.Write([]byte{0})
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}
