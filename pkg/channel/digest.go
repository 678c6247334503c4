package channel

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/pkg/manifest"
)

// Clusters store the digests in this file. A change to how they are computed makes every
// cluster see a new revision, and new content for every addon.

// setDigests sets Digest and Revision. written holds the writtenDigest of each addon that has one.
func (c *Channel) setDigests(written map[*Addon]string) error {
	rendered := append(sets.List(c.emptyFiles.Union(c.ignored)), c.Name, c.File)
	asWritten := slices.Clone(rendered)
	for _, addon := range c.Addons {
		settings, err := addon.Fingerprint()
		if err != nil {
			return err
		}
		var own []string
		for _, object := range addon.Objects {
			own = append(own, object.Position.File)
		}
		own = append(own, addon.Name, addon.Content, addon.Skipped, fmt.Sprint(addon.Err), settings)
		rendered = append(append(rendered, own...), addon.Unreachable...)
		if len(addon.Releases) > 0 {
			rendered = append(rendered, fmt.Sprint(addon.Releases))
		}
		if digest, differsByCluster := written[addon]; differsByCluster {
			own = []string{addon.Name, digest, settings}
		}
		asWritten = append(asWritten, own...)
	}
	c.Digest = manifest.Hash(rendered...)
	c.Revision = c.Digest
	if len(written) > 0 {
		c.Revision = manifest.Hash(asWritten...)
	}
	if c.Incomplete {
		c.Digest = manifest.Hash(c.Digest, "incomplete")
	}
	return nil
}

// writtenDigest returns a digest of an addon as the source has it written. It returns "" if the
// addon's objects are the same for every cluster, because the objects themselves can then be hashed.
func writtenDigest(outputs []*render.Output) string {
	if !slices.ContainsFunc(outputs, func(output *render.Output) bool { return output.WrittenDigest != "" }) {
		return ""
	}
	var parts []string
	for _, output := range outputs {
		digest := output.WrittenDigest
		if digest == "" {
			digest = contentDigest(output.Objects)
		}
		parts = append(parts, output.Name, digest)
	}
	return manifest.Hash(parts...)
}

// contentDigest does not depend on the order of the objects, or on the files that they are in.
func contentDigest(objects []*manifest.Object) string {
	parts := make([]string, len(objects))
	for i, object := range objects {
		parts[i] = object.Namespace + object.Digest
	}
	slices.Sort(parts)
	return manifest.Hash(parts...)
}
