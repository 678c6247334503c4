package applier

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// handoverManager owns a spec.replicas that has left the manifest, until an autoscaler takes the field. If the
// field had no owner, the server would reset it to 1.
const handoverManager = "channeld-handover"

var (
	ourApply = metav1.ManagedFieldsEntry{Manager: cluster.FieldManager, Operation: metav1.ManagedFieldsOperationApply}
	handover = metav1.ManagedFieldsEntry{Manager: handoverManager, Operation: metav1.ManagedFieldsOperationUpdate}
)

// mayNeedOwnership reports whether arrangeOwnership has to read the object. It is false for most applies, which
// then take a single request.
func (a *attempt) mayNeedOwnership() bool {
	kind := a.Object.GroupKind()
	switch {
	case a.Live.Marks().Channel == "" || kind == manifest.CRD:
		return false
	case a.Live.Overwritten:
		return true
	case manifest.IsWorkload(kind) && slices.ContainsFunc(a.Live.Managers, cluster.ByHand):
		return true
	case a.body.previous == nil:
		return !a.body.unchanged
	}
	return a.body.previous.hasMoreThan(a.body.declared)
}

// arrangeOwnership edits managedFields so that the apply removes exactly the fields that have to go. A dry run only
// records those fields in a.removal.
func (a *attempt) arrangeOwnership(ctx context.Context) error {
	if !a.mayNeedOwnership() {
		return nil
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := a.target.get(ctx)
		if err != nil {
			return err
		}
		a.removal.compared = compare(current, a.body.decoded(), a.body.previous)
		owners := &ownership{
			entries: slices.Clone(a.removal.compared.entries),
			version: a.Resource.GroupVersion().String(),
		}
		a.removal.dropped = a.toRemove(owners)
		owners.give(a.removal.dropped, ourApply)
		owners.recordStringData()
		a.removal.reassigned = owners.changed
		if !owners.changed || a.target.dryRun {
			return owners.err
		}
		patch := cluster.MetadataPatch{ResourceVersion: current.GetResourceVersion(), ManagedFields: owners.entries}
		if owners.err == nil {
			_, owners.err = a.target.patchMetadata(ctx, patch)
		}
		return owners.err
	})
}

// toRemove returns the fields that the apply has to remove. It keeps spec.replicas, and hands that field over.
func (a *attempt) toRemove(owners *ownership) *fieldpath.Set {
	c := a.removal.compared
	unwanted := c.dropped()
	if manifest.IsWorkload(a.Object.GroupKind()) {
		// A field that is left to other managers does not count as drift.
		c.desired = a.body.decoded()
		a.yields.removeFrom(c.desired, c.entries)
		unwanted = unwanted.Union(c.strayTemplateFields())
		if unwanted.Has(replicas) {
			unwanted = unwanted.Difference(fieldpath.NewSet(replicas))
			a.removal.keptReplicas = true
			owners.keepReplicas()
		}
	}
	isOthers := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager != cluster.FieldManager }
	theirs := cluster.OwnedBy(c.entries, isOthers)
	removed := fieldpath.NewSet()
	for field := range unwanted.All() {
		staysTheirs := a.leavesOthersFields() || a.yields.isIgnored(field) || lastName(field) == caBundleField
		if !staysTheirs || !theirs.Has(field) && !cluster.OwnsBelow(theirs, field) {
			removed.Insert(field.Copy())
		}
	}
	return c.withEmptied(removed)
}

// ownership edits the managedFields of an object in memory.
type ownership struct {
	entries []metav1.ManagedFieldsEntry
	version string
	changed bool
	err     error
}

func (o *ownership) set(at int, fields *fieldpath.Set) {
	if fields.Equals(cluster.FieldsOf(o.entries[at])) {
		return
	}
	encoded, err := fields.ToJSON()
	o.entries[at].FieldsV1 = metav1.NewFieldsV1(string(encoded))
	o.changed, o.err = true, errors.Join(o.err, err)
}

// give makes a manager the only owner of some fields.
func (o *ownership) give(fields *fieldpath.Set, to metav1.ManagedFieldsEntry) {
	if fields.Empty() {
		return
	}
	isReceiver := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == to.Manager && entry.Operation == to.Operation && entry.Subresource == to.Subresource
	}
	if !slices.ContainsFunc(o.entries, isReceiver) {
		to.APIVersion, to.FieldsType, to.FieldsV1 = o.version, "FieldsV1", metav1.NewFieldsV1("{}")
		o.entries = append(o.entries, to)
	}
	for at, entry := range o.entries {
		if isReceiver(entry) {
			o.set(at, cluster.FieldsOf(entry).Union(fields))
		} else {
			o.set(at, cluster.FieldsOf(entry).Difference(fields))
		}
	}
}

func (o *ownership) keepReplicas() {
	others := cluster.OwnedBy(o.entries, func(entry metav1.ManagedFieldsEntry) bool { return !cluster.IsOurs(entry) })
	if !others.Has(replicas) {
		o.give(fieldpath.NewSet(replicas), handover)
	}
}

// recordStringData moves the ownership of each key in a Secret's stringData to the same key in data. The server
// copies the value to data, but does not record its owner there.
func (o *ownership) recordStringData() {
	for at, entry := range slices.Clone(o.entries) {
		for _, key := range cluster.StringDataKeys(entry) {
			written := fieldpath.NewSet(fieldpath.MakePathOrDie("stringData", key))
			o.set(at, cluster.FieldsOf(o.entries[at]).Difference(written))
			o.give(fieldpath.NewSet(fieldpath.MakePathOrDie("data", key)), entry)
		}
	}
}
