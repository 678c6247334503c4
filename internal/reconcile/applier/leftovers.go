package applier

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"channeld.io/channeld/pkg/cluster"
)

// This file decides which fields of a live object an apply would leave although
// they have to go. An apply removes only what nobody else owns.

// comparison is a live object beside what is to be applied to it.
type comparison struct {
	current, desired *unstructured.Unstructured
	entries          []metav1.ManagedFieldsEntry
	ours             *fieldpath.Set
	// previous is nil if the object does not say what its last manifest had.
	previous declaredFields
}

func compare(current, desired *unstructured.Unstructured, previous declaredFields) comparison {
	entries := current.GetManagedFields()
	return comparison{current, desired, entries, cluster.OwnedBy(entries, cluster.IsOurs), previous}
}

// openMaps hold keys that have nothing to do with each other. When the last of ours
// leaves one, those of others stay.
var openMaps = []string{"metadata", "labels", "annotations", "data", "binaryData", "spec"}

// hasLeft reports whether a field, or something that it is a part of, was in the
// last manifest and is not in this one.
func (c comparison) hasLeft(field fieldpath.Path) bool {
	digests := digestsAlong(c.current.Object, field)
	for i, element := range field {
		part, isLast := field[:i+1], i == len(field)-1
		isOpen := slices.Contains(openMaps, cluster.FieldName(element)) || !isLast && field[i+1].FieldName == nil
		wasDeclared := c.ours.Has(part) || cluster.OwnsBelow(c.ours, part) || i < len(digests) && c.previous.has(digests[i])
		if wasDeclared && !isOpen && !has(c.desired.Object, part) {
			return true
		}
	}
	return false
}

// dropped returns the owned fields that have left the manifest.
func (c comparison) dropped() *fieldpath.Set {
	dropped := fieldpath.NewSet()
	owned := cluster.OwnedBy(c.entries, func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource != "status" })
	for field := range owned.All() {
		// A list that has left may still hold others' items.
		_, isList := valueAt(c.current.Object, field).([]any)
		if (!isList || !cluster.OwnsBelow(owned, field)) && !isMark(field) && c.hasLeft(field) {
			dropped.Insert(field.Copy())
		}
	}
	for field := range dropped.Copy().All() {
		if alias := aliasOf(field); alias != nil && !has(c.desired.Object, alias) {
			dropped.Insert(alias)
		}
	}
	return dropped
}

// withEmptied adds the maps and lists that would be left empty. One that another
// manager owns would stay behind, as a null that a schema may refuse. To the server
// one is empty too that holds nothing but defaults.
func (c comparison) withEmptied(dropped *fieldpath.Set) *fieldpath.Set {
	rest, all := c.current.DeepCopy().Object, dropped.Copy()
	removeAll(rest, dropped)
	stillOwned := cluster.OwnedBy(c.entries, func(metav1.ManagedFieldsEntry) bool { return true }).Difference(dropped)
	for field := range dropped.All() {
		for parent := field[:len(field)-1]; len(parent) > 0 && !has(c.desired.Object, parent); parent = parent[:len(parent)-1] {
			fields, isMap := valueAt(rest, parent).(map[string]any)
			items, isList := valueAt(rest, parent).([]any)
			onlyDefaults := !cluster.OwnsBelow(stillOwned, parent) && !slices.Contains(openMaps, cluster.FieldName(parent[len(parent)-1]))
			if isMap && (len(fields) == 0 || onlyDefaults) || isList && len(items) == 0 {
				remove(rest, parent)
				all.Insert(parent.Copy())
			}
		}
	}
	return all
}

// aliases are the fields that the server fills in from each other.
var aliases = map[string]string{"serviceAccountName": "serviceAccount", "serviceAccount": "serviceAccountName"}

func aliasOf(field fieldpath.Path) fieldpath.Path {
	last := len(field) - 1
	alias, found := aliases[cluster.FieldName(field[last])]
	if !found {
		return nil
	}
	return append(field[:last].Copy(), fieldpath.FieldNameElement(alias))
}

var (
	podTemplate = fieldpath.MakePathOrDie("spec", "template")
	restartedAt = fieldpath.MakePathOrDie("spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt")
)

// strayTemplateFields returns what a person has put in a Pod template while changing
// declared fields of it. After `kubectl rollout undo` that is a whole old template,
// which does not make sense merged with ours.
func (c comparison) strayTemplateFields() *fieldpath.Set {
	stray := fieldpath.NewSet()
	editors := c.lastEditors()
	if len(editors) == 0 || !c.templateHasDrifted() {
		return stray
	}
	for _, entry := range editors {
		for field := range cluster.FieldsOf(entry).All() {
			inTemplate := len(field) > len(podTemplate) && field[:len(podTemplate)].Equals(podTemplate)
			holdsRestart := len(field) <= len(restartedAt) && restartedAt[:len(field)].Equals(field)
			if inTemplate && !holdsRestart && !has(c.desired.Object, field) {
				stray.Insert(field.Copy())
			}
		}
	}
	return stray
}

// lastEditors returns the entries of the people who have written since our last apply.
func (c comparison) lastEditors() []metav1.ManagedFieldsEntry {
	applied := &metav1.Time{}
	if at := slices.IndexFunc(c.entries, cluster.IsOurs); at >= 0 && c.entries[at].Time != nil {
		applied = c.entries[at].Time
	}
	return slices.DeleteFunc(slices.Clone(c.entries), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource != "" || !cluster.ByHand(entry.Manager) || entry.Time == nil || entry.Time.Before(applied)
	})
}

// templateHasDrifted reports whether we have lost a field of the Pod template that
// the last manifest had too.
func (c comparison) templateHasDrifted() bool {
	owned := declaredFields{}
	for field := range c.ours.Leaves().All() {
		digests := digestsAlong(c.current.Object, field)
		for _, digest := range digests {
			owned.add(digest)
		}
		// To the server some lists and maps are one value.
		if len(digests) == len(field) {
			walk(valueAt(c.current.Object, field), digests[len(digests)-1], owned.add)
		}
	}
	drifted := false
	template := digestsAlong(c.desired.Object, podTemplate)[len(podTemplate)-1]
	walk(valueAt(c.desired.Object, podTemplate), template, func(digest fieldDigest) {
		drifted = drifted || c.previous.has(digest) && !owned.has(digest)
	})
	return drifted && !c.ours.Empty()
}
