package kops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

const (
	versionPrefix = "addons.k8s.io/"
	needsUpdate   = "kops.k8s.io/needs-update"
)

var nodeRoles = map[spec.RollingUpdate][]string{
	spec.RollControlPlane: {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"},
	spec.RollWorkers:      {"node-role.kubernetes.io/node"},
}

// Installed is an addon whose objects have just all been applied.
type Installed struct {
	*channel.Addon
	// Previous is the addon's Content at the apply before this one, or "".
	Previous string
	// Namespace is the Namespace that holds kOps' version annotation, or nil.
	Namespace *cluster.Object
}

// FollowUp marks the nodes for a rolling update if the addon has been upgraded and asks for one. It then updates
// kOps' version annotation, if there is one. With this order, a crash between the two steps marks the nodes twice.
// It never leaves them unmarked.
func FollowUp(ctx context.Context, client *cluster.Client, addon Installed) error {
	upgraded := addon.Previous != "" && addon.Previous != addon.Content
	// The annotation is decoded into a map, to keep the fields that other versions of kOps write.
	var recorded map[string]any
	key := versionPrefix + addon.Name
	if addon.Namespace != nil && json.Unmarshal([]byte(addon.Namespace.Annotations[key]), &recorded) != nil {
		recorded = nil
	}
	id, hash := untyped.Text(recorded, "id"), untyped.Text(recorded, "manifestHash")
	outdated := recorded != nil && !addon.KOps.IsRecordedAs(id, hash)
	if addon.KOps.NeedsRollingUpdate != "" && (upgraded || addon.Previous == "" && outdated) {
		if err := markNodes(ctx, client, addon.KOps.NeedsRollingUpdate); err != nil {
			return fmt.Errorf("marking nodes for a rolling update: %w", err)
		}
	}
	if !outdated {
		return nil
	}
	recorded["id"], recorded["manifestHash"] = addon.KOps.ID, addon.KOps.ManifestHash
	value, err := json.Marshal(recorded)
	if err != nil {
		return err
	}
	return annotate(ctx, client, addon.Namespace.ID, key, string(value))
}

func markNodes(ctx context.Context, client *cluster.Client, which spec.RollingUpdate) error {
	nodes, err := client.List(ctx, cluster.Query{Kind: manifest.Node})
	if err != nil {
		return err
	}
	return errors.Join(parallel.Map(nodes, parallel.Requests, func(node *cluster.Object) error {
		_, marked := node.Annotations[needsUpdate]
		hasRole := slices.ContainsFunc(nodeRoles[which], func(label string) bool {
			_, has := node.Labels[label]
			return has
		})
		if marked || !hasRole && which != spec.RollAll {
			return nil
		}
		return annotate(ctx, client, node.ID, needsUpdate, "")
	})...)
}

func annotate(ctx context.Context, client *cluster.Client, id manifest.ID, key, value string) error {
	patch := cluster.MetadataPatch{Annotations: map[string]*string{key: &value}}
	if err := client.PatchMetadata(ctx, id, patch, cluster.FieldManager); err != nil {
		return fmt.Errorf("annotating %s: %w", id, err)
	}
	return nil
}
