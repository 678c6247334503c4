// Package manifest turns the bytes of a YAML or JSON manifest into Kubernetes
// objects, each with its identity and the place where it was written.
//
// It reads what kubectl reads, to the same objects, and refuses what kubectl
// would silently drop or retype. Errors never quote a value of a Secret.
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

// Object is one declared object. Its content is kept encoded, which is several
// times smaller than nested maps. A copy may be given another Namespace, or
// other Labels and Annotations; JSON and Unstructured follow.
type Object struct {
	ID
	Version     string
	Position    Position
	Labels      map[string]string
	Annotations map[string]string

	// Digest is equal for two objects that differ at most in their namespace,
	// however they were formatted.
	Digest string

	// Defines is the kind that a CustomResourceDefinition adds, else nil.
	Defines *Definition

	// SelfRemoving is set for a Job that the cluster deletes once it has run.
	SelfRemoving bool
	// Sensitive is set for a Secret, and for what was meant to be one.
	Sensitive bool
	// Skip is the marker for which the object is neither applied nor pruned, or "".
	Skip string
	// References are the objects that this one names, in no order.
	References []Reference
	// Release is NAMESPACE/NAME of the Helm release that the object was rendered for,
	// or "". Hook is set for one of its install and upgrade hooks.
	Release ReleaseKey
	Hook    *Hook
	// Substituted is set if any ${NAME} that it still holds is known to be text.
	Substituted bool

	otherMetadata map[string]any
	body          []byte // a JSON object of everything but metadata
}

// Definition describes a custom kind.
type Definition struct {
	schema.GroupKind
	Namespaced bool
	// Versions are all that it has, and Served those that clients can use.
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
