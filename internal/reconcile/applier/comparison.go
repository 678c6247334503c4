package applier

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"channeld.io/channeld/pkg/cluster"
)

// An apply removes a field only if no other manager owns it. This file finds the fields that have to go although
// other managers own them.

// comparison pairs a live object with the manifest that is about to be applied to it.
type comparison struct {
	current, desired *unstructured.Unstructured
	entries          []metav1.ManagedFieldsEntry
	ours             *fieldpath.Set
	// previous are the fields of the last manifest. It is nil if the object has no record of them.
	previous declaredFields
}

func compare(current, desired *unstructured.Unstructured, previous declaredFields) comparison {
	entries := current.GetManagedFields()
	return comparison{current, desired, entries, cluster.OwnedBy(entries, cluster.IsOurs), previous}
}

// openMaps are the maps whose keys are independent of each other. When channeld's last key leaves such a map, the
// keys of other managers stay.
var openMaps = []string{"metadata", "labels", "annotations", "data", "binaryData", "spec"}

// hasLeft reports whether a field, or one of its parents, was in the last manifest and is not in the new manifest.
func (c comparison) hasLeft(field fieldpath.Path) bool {
	digests := digestsAlong(c.current.Object, field)
	for i, element := range field {
		part, isLast := field[:i+1], i == len(field)-1
		isOpen := slices.Contains(openMaps, cluster.FieldName(element)) || !isLast && field[i+1].FieldName == nil
		isOurs := c.ours.Has(part) || cluster.OwnsBelow(c.ours, part)
		wasDeclared := isOurs || i < len(digests) && c.previous.has(digests[i])
		if wasDeclared && !isOpen && !has(c.desired.Object, part) {
			return true
		}
	}
	return false
}

// dropped returns the fields that have left the manifest and that some manager owns.
func (c comparison) dropped() *fieldpath.Set {
	dropped := fieldpath.NewSet()
	isNotStatus := func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource != "status" }
	owned := cluster.OwnedBy(c.entries, isNotStatus)
	for field := range owned.All() {
		// A list that has left the manifest may still hold the items of other managers.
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

// withEmptied adds to the dropped fields the maps and lists that would be left empty. If another manager owned such
// a map, it would stay behind as a null, which a schema may refuse. A map that holds only defaults counts as empty,
// as it does for the server.
func (c comparison) withEmptied(dropped *fieldpath.Set) *fieldpath.Set {
	rest, all := c.current.DeepCopy().Object, dropped.Copy()
	removeAll(rest, dropped)
	stillOwned := cluster.OwnedBy(c.entries, anyManager).Difference(dropped)
	for field := range dropped.All() {
		for depth := len(field) - 1; depth > 0 && !has(c.desired.Object, field[:depth]); depth-- {
			parent := field[:depth]
			fields, isMap := valueAt(rest, parent).(map[string]any)
			items, isList := valueAt(rest, parent).([]any)
			onlyDefaults := !cluster.OwnsBelow(stillOwned, parent) && !slices.Contains(openMaps, lastName(parent))
			if isMap && (len(fields) == 0 || onlyDefaults) || isList && len(items) == 0 {
				remove(rest, parent)
				all.Insert(parent.Copy())
			}
		}
	}
	return all
}

func anyManager(metav1.ManagedFieldsEntry) bool { return true }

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
	restartedAt = fieldpath.MakePathOrDie(
		"spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt")
)

// strayTemplateFields returns the fields that a person has added to a Pod template in an edit that also changed
// declared fields. After `kubectl rollout undo` they are parts of an old template, which must not be mixed with the
// declared template.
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

// lastEditors returns the entries of the people who have edited the object since channeld's last apply.
func (c comparison) lastEditors() []metav1.ManagedFieldsEntry {
	applied := &metav1.Time{}
	if at := slices.IndexFunc(c.entries, cluster.IsOurs); at >= 0 && c.entries[at].Time != nil {
		applied = c.entries[at].Time
	}
	return slices.DeleteFunc(slices.Clone(c.entries), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource != "" || !cluster.ByHand(entry.Manager) || entry.Time == nil || entry.Time.Before(applied)
	})
}

// templateHasDrifted reports whether channeld no longer owns a field of the Pod template that both the last
// manifest and the new manifest have.
func (c comparison) templateHasDrifted() bool {
	owned := declaredFields{}
	for field := range c.ours.Leaves().All() {
		digests := digestsAlong(c.current.Object, field)
		for _, digest := range digests {
			owned.add(digest)
		}
		// The server treats some lists and maps as one value. Their owner owns everything in them.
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
