package applier

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// handoverManager owns a count of replicas that has left the manifest, until an
// autoscaler takes it. With no owner it would fall to one.
const handoverManager = "channeld-handover"

// mayNeedOwnership is false for most applies, which then take a single request.
func (a *attempt) mayNeedOwnership() bool {
	kind := a.Object.GroupKind()
	switch {
	case a.Live.Marks().Channel == "" || kind == manifest.CRD:
		return false
	case a.Live.Overwritten:
		return true
	case manifest.IsWorkload(kind) && slices.ContainsFunc(a.Live.Managers, cluster.ByHand):
		return true
	case a.previous == nil:
		return !a.sameManifest()
	}
	return a.previous.hasMoreThan(a.declared)
}

// arrangeOwnership edits managedFields so that the apply removes what has to go,
// and nothing else. A dry run only notes what it would remove.
func (a *attempt) arrangeOwnership(ctx context.Context) error {
	if !a.mayNeedOwnership() {
		return nil
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		current, err := a.get(ctx)
		if err != nil {
			return err
		}
		a.compared = compare(current, a.manifest(), a.previous)
		owners := &ownership{entries: slices.Clone(a.compared.entries), version: a.Resource.GroupVersion().String()}
		a.dropped = a.toRemove(owners)
		owners.give(a.dropped, metav1.ManagedFieldsEntry{Manager: cluster.FieldManager, Operation: metav1.ManagedFieldsOperationApply})
		owners.recordStringData()
		a.reassigned = owners.changed
		if !owners.changed || a.dryRun {
			return owners.err
		}
		patch := cluster.MetadataPatch{ResourceVersion: current.GetResourceVersion(), ManagedFields: owners.entries}
		if owners.err == nil {
			_, owners.err = a.patch(ctx, types.MergePatchType, patch.JSON(), metav1.PatchOptions{})
		}
		return owners.err
	})
}

// toRemove returns the fields that are to go, and hands over the one that stays.
func (a *attempt) toRemove(owners *ownership) *fieldpath.Set {
	c := a.compared
	unwanted := c.dropped()
	if manifest.IsWorkload(a.Object.GroupKind()) {
		// What is left to others is no drift.
		c.desired = a.manifest()
		a.yield(c.desired, c.entries)
		unwanted = unwanted.Union(c.strayTemplateFields())
		if unwanted.Has(replicas) {
			unwanted = unwanted.Difference(fieldpath.NewSet(replicas))
			a.keptReplicas = true
			owners.keepReplicas()
		}
	}
	theirs := cluster.OwnedBy(c.entries, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager != cluster.FieldManager })
	removed := fieldpath.NewSet()
	for field := range unwanted.All() {
		staysTheirs := a.leavesOthersFields() || a.isIgnored(field) || cluster.FieldName(field[len(field)-1]) == "caBundle"
		if !staysTheirs || !theirs.Has(field) && !cluster.OwnsBelow(theirs, field) {
			removed.Insert(field.Copy())
		}
	}
	return c.withEmptied(removed)
}

// ownership is managedFields that are being edited.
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
		o.give(fieldpath.NewSet(replicas), metav1.ManagedFieldsEntry{Manager: handoverManager, Operation: metav1.ManagedFieldsOperationUpdate})
	}
}

// recordStringData makes whoever has applied a key of stringData the owner of that
// key of data, as the server fails to.
func (o *ownership) recordStringData() {
	for at, entry := range slices.Clone(o.entries) {
		for _, key := range cluster.StringDataKeys(entry) {
			o.set(at, cluster.FieldsOf(o.entries[at]).Difference(fieldpath.NewSet(fieldpath.MakePathOrDie("stringData", key))))
			o.give(fieldpath.NewSet(fieldpath.MakePathOrDie("data", key)), entry)
		}
	}
}
