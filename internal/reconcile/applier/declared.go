package applier

import (
	"encoding/base64"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"channeld.io/channeld/pkg/cluster"
)

const (
	// maxDeclared limits the size of the annotation. For a manifest with more fields, only managedFields tell which
	// fields were declared.
	maxDeclared = 2000
	digestSize  = 3
)

// declaredFields is the set of fields that a manifest has, as digests of their paths. It holds no values and needs
// no schema.
//
// channeld keeps the set in an annotation, much as kubectl keeps its last manifest. managedFields are not enough:
// they forget that a field was channeld's when somebody else changes it, and a restore from a backup resets them.
// Clusters store this format, so it must not change.
type declaredFields sets.Set[[digestSize]byte]

// fieldDigest identifies a field by the steps that lead to it.
type fieldDigest uint32

func (d fieldDigest) child(step string) fieldDigest {
	h := fnv.New32a()
	h.Write([]byte{byte(d), byte(d >> 8), byte(d >> 16), byte(d >> 24)})
	h.Write([]byte(step))
	return fieldDigest(h.Sum32())
}

func (d fieldDigest) stored() [digestSize]byte {
	return [digestSize]byte{byte(d>>24) ^ byte(d), byte(d >> 8), byte(d >> 16)}
}

// itemKeys are the fields by which Kubernetes' lists tell their items apart.
var itemKeys = []string{"containerPort", "port", "mountPath", "devicePath", "ip", "topologyKey", "name", "type"}

func itemStep(item map[string]any) string {
	for _, key := range itemKeys {
		if item[key] != nil {
			return fmt.Sprintf("[%s=%v]", key, item[key])
		}
	}
	return "[]"
}

// walk visits the digest of each field, and of each item of a list of objects, parents first.
func walk(node any, at fieldDigest, visit func(fieldDigest)) {
	walkValues(node, at, func(at fieldDigest, _ any) { visit(at) })
}

// walkValues is like walk, and also passes the value of each field or item.
func walkValues(node any, at fieldDigest, visit func(fieldDigest, any)) {
	descend := func(step string, value any) {
		below := at.child(step)
		visit(below, value)
		walkValues(value, below, visit)
	}
	switch node := node.(type) {
	case map[string]any:
		for name, value := range node {
			descend(name, value)
		}
	case []any:
		for _, item := range node {
			if fields, isObject := item.(map[string]any); isObject {
				descend(itemStep(fields), item)
			}
		}
	}
}

func declaredIn(object map[string]any) declaredFields {
	declared := declaredFields{}
	walk(object, 0, declared.add)
	return declared
}

func (f declaredFields) add(d fieldDigest) { f[d.stored()] = sets.Empty{} }

func (f declaredFields) has(d fieldDigest) bool {
	_, found := f[d.stored()]
	return found
}

// hasMoreThan reports whether f has a field that next lacks.
func (f declaredFields) hasMoreThan(next declaredFields) bool {
	return !sets.Set[[digestSize]byte](next).IsSuperset(sets.Set[[digestSize]byte](f))
}

func (f declaredFields) String() string {
	var packed []byte
	byBytes := func(a, b [digestSize]byte) int { return slices.Compare(a[:], b[:]) }
	for _, digest := range slices.SortedFunc(maps.Keys(f), byBytes) {
		packed = append(packed, digest[:]...)
	}
	return base64.StdEncoding.EncodeToString(packed)
}

// parseDeclared returns nil for an annotation that is missing or damaged.
func parseDeclared(annotation string) declaredFields {
	packed, err := base64.StdEncoding.DecodeString(annotation)
	if err != nil || len(packed) == 0 || len(packed)%digestSize != 0 {
		return nil
	}
	declared := declaredFields{}
	for digest := range slices.Chunk(packed, digestSize) {
		declared[[digestSize]byte(digest)] = sets.Empty{}
	}
	return declared
}

// digestsAlong returns the digest of each step on the way to a field of an object. It stops at a list item that is
// not an object, because such items have no digests.
func digestsAlong(node any, field fieldpath.Path) (digests []fieldDigest) {
	var at fieldDigest
	for _, element := range field {
		step := cluster.FieldName(element)
		node = child(node, element)
		if step == "" {
			item, isObject := node.(map[string]any)
			if !isObject {
				break
			}
			step = itemStep(item)
		}
		at = at.child(step)
		digests = append(digests, at)
	}
	return digests
}
