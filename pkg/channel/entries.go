package channel

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// origin is what the manifests of a channel file are relative to: a directory
// or a URL.
type origin struct {
	dir    place
	ignore rules
	url    *url.URL
}

// channelFile loads a source in kOps' format.
func (l *loader) channelFile(ctx context.Context, file *document, from origin) (*Channel, error) {
	if file.err != nil {
		return nil, file.err
	}
	var parsed addonsFile
	if err := decodeStrictly(file.name, file.root, &parsed); err != nil {
		return nil, err
	}
	if parsed.Kind != "Addons" {
		return nil, manifest.Position{File: file.name, Line: file.root.Line}.Errorf("kind is %q: a channel file has kind Addons", parsed.Kind)
	}
	c := &Channel{Name: manifest.ChildText(&parsed.Metadata, "name"), File: file.name, Form: spec.FormEntries}
	l.channelName = c.Name
	var entries []*Addon
	var wanted []wantedEntry
	namespaceKeys := map[*Addon]manifest.Position{}
	for i := range parsed.Spec.Addons {
		node := &parsed.Spec.Addons[i]
		at := manifest.Position{File: file.name, Line: node.Line}
		entry, addon := readEntry(at, node, c.Name)
		if addon.Name == "" {
			return nil, errors.Join(addon.Err, at.Errorf("the entry has no name, and neither has the channel"))
		}
		if addon.Err == nil {
			mismatch, err := l.mismatch(ctx, entry.KubernetesVersion)
			if err != nil {
				return nil, err
			}
			addon.Skipped = mismatch
		}
		if addon.Err == nil && addon.Skipped == "" {
			wanted = append(wanted, wantedEntry{at, addon, entry})
		}
		if entry.Namespace != "" && entry.Helm == nil {
			namespaceKeys[addon] = at
		}
		entries = append(entries, addon)
	}
	c.Addons = winners(entries)
	if len(c.Addons) > MaxAddons {
		return nil, ErrTooManyAddons
	}
	loaded := c.Addons
	if l.KubernetesVersion == nil {
		loaded = entries
	}
	for addon, documents := range l.run(ctx, loaded, l.entryJobs(ctx, wanted, loaded, from)) {
		if len(documents) == 1 && addon.KOps != nil {
			noteHashes(addon.KOps, documents[0].hashes)
		}
	}
	shareErrors(c.Addons, entries)
	l.notices.Insert(namespaceNotices(c, namespaceKeys)...)
	return l.finish(c)
}

func readEntry(at manifest.Position, node *yaml.Node, channelName string) (addonEntry, *Addon) {
	var entry addonEntry
	errs := []error{decodeStrictly(at.File, node, &entry)}
	if entry.NeedsRollingUpdate == "worker" { // kOps' own spelling
		entry.NeedsRollingUpdate = spec.RollWorkers
	}
	if !slices.Contains([]spec.RollingUpdate{"", spec.RollControlPlane, spec.RollWorkers, spec.RollAll}, entry.NeedsRollingUpdate) {
		errs = append(errs, at.Errorf("needsRollingUpdate is %q: use %s, %s or %s", entry.NeedsRollingUpdate, spec.RollControlPlane, spec.RollWorkers, spec.RollAll))
	}
	if entry.NeedsPKI && len(validation.IsDNS1123Subdomain(cmp.Or(entry.Name, channelName))) > 0 {
		errs = append(errs, at.Errorf("needsPKI names a Secret after the addon: use only lower-case letters, digits, - and . in its name"))
	}
	errs = append(errs, checkOrigin(at, &entry))
	if _, err := parseRange(entry.KubernetesVersion); err != nil {
		errs = append(errs, at.Errorf("%w", err))
	}
	for _, rule := range entry.Prune.Rules("") {
		if err := rule.Validate(); err != nil {
			errs = append(errs, at.Errorf("%w", err))
		}
	}
	addon := &Addon{
		Name: cmp.Or(entry.Name, channelName), Err: errors.Join(errs...),
		Settings: spec.Settings{Prune: entry.Prune, DependsOn: entry.DependsOn, Wait: entry.Wait, Selector: entry.Selector,
			KOps: &spec.KOps{
				Namespace: cmp.Or(entry.Namespace, metav1.NamespaceSystem), ID: entry.ID, ManifestHash: entry.ManifestHash,
				NeedsPKI: entry.NeedsPKI, NeedsRollingUpdate: entry.NeedsRollingUpdate,
			}},
	}
	addon.takeAnnotations(at, map[string]string{manifest.RollbackAfterAnnotation: entry.RollbackAfter, manifest.MigratesAnnotation: entry.Migrates})
	// kOps has no charts, and so no annotation to keep current for one.
	if entry.Helm != nil && !entry.NeedsPKI && entry.NeedsRollingUpdate == "" {
		addon.KOps = nil
	}
	return entry, addon
}

// checkOrigin checks where an entry's objects come from, and gives a chart its default.
func checkOrigin(at manifest.Position, entry *addonEntry) error {
	switch {
	case entry.Helm == nil && entry.Manifest == "":
		return at.Errorf("the entry has no manifest, and no helm")
	case entry.Helm == nil:
		return nil
	case entry.Manifest != "":
		return at.Errorf("the entry has both manifest and helm: give each an entry of its own")
	case entry.Helm.Chart == "":
		return at.Errorf("helm has no chart")
	case entry.Namespace != "" && entry.Helm.Namespace == "":
		return at.Errorf("namespace places no object: write it under helm")
	case entry.Helm.Namespace != "" && len(validation.IsDNS1123Label(entry.Helm.Namespace)) > 0:
		return at.Errorf("%q is not the name of a namespace", entry.Helm.Namespace)
	}
	entry.Prune = cmp.Or(entry.Prune, &PruneSpec{Auto: true})
	return nil
}

// winners returns, of the entries with one name, the last that is not skipped.
func winners(entries []*Addon) []*Addon {
	var addons []*Addon
	index := map[string]int{}
	for _, entry := range entries {
		if at, seen := index[entry.Name]; !seen {
			index[entry.Name] = len(addons)
			addons = append(addons, entry)
		} else if entry.Skipped == "" {
			addons[at] = entry
		}
	}
	return addons
}

// shareErrors fails an addon for the errors of its other entries: a broken one
// may be the one that was meant to win.
func shareErrors(addons, entries []*Addon) {
	errs := map[string][]error{}
	for _, entry := range entries {
		errs[entry.Name] = append(errs[entry.Name], entry.Err)
	}
	for _, addon := range addons {
		addon.Err = errors.Join(errs[addon.Name]...)
	}
}
