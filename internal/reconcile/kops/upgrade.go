package kops

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"channeld.io/channeld/internal/base/parallel"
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

// Installed is an addon that has just been wholly applied.
type Installed struct {
	*channel.Addon
	// Previous is the Content that channeld had applied before, or "".
	Previous string
	// Namespace is the one that holds kOps' annotation, or nil.
	Namespace *cluster.Object
}

// FollowUp marks the nodes if the addon was upgraded and asks for that, and then
// brings kOps' annotation up to date where there is one. In this order a crash
// in between marks the nodes twice, and never not at all.
func FollowUp(ctx context.Context, client *cluster.Client, addon Installed) error {
	upgraded := addon.Previous != "" && addon.Previous != addon.Content
	// A map, so that what other versions of kOps write in it is kept.
	var recorded map[string]any
	key := versionPrefix + addon.Name
	if addon.Namespace != nil && json.Unmarshal([]byte(addon.Namespace.Annotations[key]), &recorded) != nil {
		recorded = nil
	}
	id, _ := recorded["id"].(string)
	hash, _ := recorded["manifestHash"].(string)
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
		hasRole := slices.ContainsFunc(nodeRoles[which], func(label string) bool { _, has := node.Labels[label]; return has })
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
