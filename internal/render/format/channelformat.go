package format

import (
	"context"
	"errors"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// channelFormat is the format in which a channel file has an entry for each addon.
type channelFormat struct {
	file    *channelFile
	content entryContent
	// kubernetesVersion is nil if the server's version is not known.
	kubernetesVersion func(context.Context) (string, error)
}

// channelFields is the top level of a channel file. Each entry is decoded by itself, so that a
// mistake in one entry breaks only that entry's addon.
type channelFields struct {
	APIVersion string    `yaml:"apiVersion"`
	Kind       string    `yaml:"kind"`
	Metadata   yaml.Node `yaml:"metadata"`
	Spec       struct {
		Addons []yaml.Node `yaml:"addons"`
	} `yaml:"spec"`
}

func (c channelFormat) Describe(ctx context.Context) (*Description, error) {
	if c.file.fault != nil {
		return nil, c.file.fault
	}
	var fields channelFields
	if err := decodeStrictly(c.file.name, c.file.root, &fields); err != nil {
		return nil, err
	}
	if fields.Kind != "Addons" {
		at := manifest.Position{File: c.file.name, Line: c.file.root.Line}
		return nil, at.Errorf("kind is %q: a channel file has kind Addons", fields.Kind)
	}
	name := manifest.ChildText(&fields.Metadata, "name")
	c.content.load.ChannelName = name
	entries, err := c.readEntries(ctx, fields.Spec.Addons, name)
	if err != nil {
		return nil, err
	}
	if markOverridden(entries) > MaxAddons {
		return nil, ErrTooManyAddons
	}
	description := &Description{Name: name, File: c.file.name, Form: spec.FormEntries}
	var wanted []channelEntry
	for _, e := range entries {
		description.Addons = append(description.Addons, e.addon)
		// If the server's version is not known, any entry might be the one that applies, so all are checked.
		mayApply := !e.addon.Overridden || c.kubernetesVersion == nil
		if mayApply && e.addon.Err == nil && e.addon.Skipped == "" {
			wanted = append(wanted, e)
		}
	}
	c.content.addRenderers(ctx, wanted)
	return description, nil
}

func (c channelFormat) readEntries(ctx context.Context, nodes []yaml.Node, channelName string) ([]channelEntry, error) {
	entries := make([]channelEntry, len(nodes))
	for i := range nodes {
		e := readEntry(c.file.name, &nodes[i], channelName)
		if e.addon.Name == "" {
			return nil, errors.Join(e.addon.Err, e.at.Errorf("the entry has no name, and neither has the channel"))
		}
		if e.addon.Err == nil && c.kubernetesVersion != nil {
			var err error
			if e.addon.Skipped, err = versionMismatch(ctx, e.fields.KubernetesVersion, c.kubernetesVersion); err != nil {
				return nil, err
			}
		}
		entries[i] = e
	}
	return entries, nil
}

// markOverridden chooses one entry for each name: the last entry that is not skipped, or else
// the first entry. It returns the number of names.
func markOverridden(entries []channelEntry) int {
	chosen := map[string]*Addon{}
	for _, e := range entries {
		if chosen[e.addon.Name] == nil || e.addon.Skipped == "" {
			chosen[e.addon.Name] = e.addon
		}
	}
	for _, e := range entries {
		e.addon.Overridden = chosen[e.addon.Name] != e.addon
	}
	return len(chosen)
}
