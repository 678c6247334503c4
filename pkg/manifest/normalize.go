package manifest

import (
	"maps"

	"channeld.io/channeld/internal/base/untyped"
)

// LastAppliedAnnotation is where client-side kubectl keeps a copy of the whole
// object, Secret values included.
const LastAppliedAnnotation = "kubectl.kubernetes.io/last-applied-configuration"

// fill completes an object from its fields, after identify has set its ID. It changes fields.
func (o *Object) fill(fields map[string]any) error {
	metadata := untyped.Map(fields, "metadata")
	o.Labels, o.Annotations = stringMap(metadata["labels"]), stringMap(metadata["annotations"])
	o.References = References(o.GroupKind(), fields)
	if metadata["uid"] != nil || metadata["resourceVersion"] != nil {
		o.forgetCluster(fields)
	}
	for _, name := range []string{
		"name", "namespace", "labels", "annotations",
		"uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields",
		"deletionTimestamp", "deletionGracePeriodSeconds",
	} {
		delete(metadata, name)
	}
	for _, key := range MarkLabels {
		delete(o.Labels, key)
	}
	for _, key := range MarkAnnotations {
		delete(o.Annotations, key)
	}
	delete(o.Annotations, LastAppliedAnnotation)
	if err := checkDirectives(o.GroupKind(), o.Annotations); err != nil {
		return err
	}

	spec := untyped.Map(fields, "spec")
	switch o.GroupKind() {
	case Secret:
		if err := foldStringData(fields); err != nil {
			return err
		}
	case Job:
		o.SelfRemoving = spec["ttlSecondsAfterFinished"] != nil
	case CRD:
		o.Defines = definitionOf(spec)
	}

	if len(metadata) > 0 {
		o.otherMetadata = maps.Clone(metadata)
	}
	delete(fields, "metadata")
	o.body = mustEncode(fields)
	anywhere := *o
	anywhere.Namespace = ""
	o.Digest = Hash(string(anywhere.JSON()))
	return nil
}

func definitionOf(spec map[string]any) *Definition {
	d := &Definition{Namespaced: spec["scope"] == "Namespaced"}
	d.Group, d.Kind = untyped.Text(spec, "group"), untyped.Text(spec, "names", "kind")
	for _, item := range untyped.List(spec, "versions") {
		version, name := untyped.Map(item), untyped.Name(item)
		d.Versions = append(d.Versions, name)
		if isTrue(version["served"]) {
			d.Served = append(d.Served, name)
		}
		if isTrue(version["storage"]) {
			d.Storage = name
		}
	}
	return d
}

func isTrue(value any) bool {
	l, _ := value.(literal)
	truth, _ := value.(bool)
	return truth || l.encoded == "true"
}

// forgetCluster is for an object that was saved from a cluster. It drops the fields which that cluster has added,
// and which another cluster would refuse or act on.
func (o *Object) forgetCluster(fields map[string]any) {
	delete(fields, "status")
	delete(untyped.Map(fields, "metadata"), "ownerReferences")
	delete(o.Annotations, "deployment.kubernetes.io/revision")
	delete(o.Annotations, "deprecated.daemonset.template.generation")
	spec := untyped.Map(fields, "spec")
	if o.GroupKind() == Job && !isTrue(spec["manualSelector"]) {
		delete(spec, "selector")
		for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
			delete(o.Labels, label)
			delete(untyped.Map(spec, "template", "metadata", "labels"), label)
		}
	}
}

// stringMap converts a mapping that has passed checkText. A null becomes an empty string.
func stringMap(value any) map[string]string {
	entries := untyped.Map(value)
	if len(entries) == 0 {
		return nil
	}
	texts := make(map[string]string, len(entries))
	for key, entry := range entries {
		texts[key], _ = entry.(string)
	}
	return texts
}
