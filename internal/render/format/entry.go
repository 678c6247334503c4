package format

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"channeld.io/channeld/internal/render/charts"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// entryFields holds the keys of one entry of a channel file.
type entryFields struct {
	Name               string             `yaml:"name"`
	Namespace          string             `yaml:"namespace"`
	Selector           map[string]string  `yaml:"selector"`
	ID                 string             `yaml:"id"`
	Version            string             `yaml:"version"` // This key is accepted and ignored, as in kOps.
	Manifest           string             `yaml:"manifest"`
	Helm               *charts.Spec       `yaml:"helm"`
	ManifestHash       string             `yaml:"manifestHash"`
	KubernetesVersion  string             `yaml:"kubernetesVersion"`
	Prune              *pruner.PruneSpec  `yaml:"prune"`
	NeedsPKI           bool               `yaml:"needsPKI"`
	NeedsRollingUpdate spec.RollingUpdate `yaml:"needsRollingUpdate"`
	DependsOn          []string           `yaml:"dependsOn"`
	Wait               bool               `yaml:"wait"`
	RollbackAfter      string             `yaml:"rollbackAfter"`
	Migrates           string             `yaml:"migrates"`
}

// channelEntry is an entry of a channel file together with the addon that it describes.
type channelEntry struct {
	at     manifest.Position
	fields entryFields
	addon  *Addon
}

// readEntry returns an entry whose addon has everything but its renderers. Faults are in the addon's Err.
func readEntry(file string, node *yaml.Node, channelName string) channelEntry {
	at := manifest.Position{File: file, Line: node.Line}
	var fields entryFields
	errs := []error{decodeStrictly(file, node, &fields)}
	if fields.NeedsRollingUpdate == "worker" { // kOps itself uses this spelling.
		fields.NeedsRollingUpdate = spec.RollWorkers
	}
	addon := &Addon{Name: cmp.Or(fields.Name, channelName)}
	settings, settingsErr := fields.settings()
	for _, err := range append(fields.check(addon.Name), settingsErr) {
		if err != nil {
			errs = append(errs, at.Errorf("%w", err))
		}
	}
	addon.Settings, addon.Err = settings, errors.Join(errs...)
	if fields.Namespace != "" && fields.Helm == nil {
		// The author may expect the key to be the default namespace of the objects.
		addon.NoNamespaceNotice = func(object *manifest.Object) string {
			return fmt.Sprintf("%s: namespace places no object, it only says where kOps' annotation is: "+
				"%s %s goes to the namespace of -n, unless %s names one", at, object.Kind, object.Name, object.Position.File)
		}
	}
	return channelEntry{at, fields, addon}
}

func (f entryFields) settings() (spec.Settings, error) {
	settings := spec.Settings{Prune: f.Prune, DependsOn: f.DependsOn, Wait: f.Wait, Selector: f.Selector}
	// A chart is pruned by default, because Helm would delete the objects that leave the chart.
	if f.Helm != nil && f.checkContent() == nil {
		settings.Prune = cmp.Or(f.Prune, &pruner.PruneSpec{Auto: true})
	}
	// kOps has no charts, so it keeps no annotation that channeld would have to update for a chart.
	if f.Helm == nil || f.NeedsPKI || f.NeedsRollingUpdate != "" {
		settings.KOps = &spec.KOps{
			Namespace:          cmp.Or(f.Namespace, metav1.NamespaceSystem),
			ID:                 f.ID,
			ManifestHash:       f.ManifestHash,
			NeedsPKI:           f.NeedsPKI,
			NeedsRollingUpdate: f.NeedsRollingUpdate,
		}
	}
	err := settings.Rollback.Take(f.RollbackAfter, f.Migrates)
	return settings, err
}

// check returns the faults of the entry. The list may contain nil.
func (f entryFields) check(addonName string) (errs []error) {
	rollingUpdates := []spec.RollingUpdate{"", spec.RollControlPlane, spec.RollWorkers, spec.RollAll}
	if !slices.Contains(rollingUpdates, f.NeedsRollingUpdate) {
		errs = append(errs, fmt.Errorf("needsRollingUpdate is %q: use %s, %s or %s",
			f.NeedsRollingUpdate, spec.RollControlPlane, spec.RollWorkers, spec.RollAll))
	}
	if f.NeedsPKI && len(validation.IsDNS1123Subdomain(addonName)) > 0 {
		errs = append(errs, errors.New("needsPKI names a Secret after the addon: "+
			"use only lower-case letters, digits, - and . in its name"))
	}
	_, rangeErr := parseRange(f.KubernetesVersion)
	errs = append(errs, f.checkContent(), rangeErr)
	for _, rule := range f.Prune.Rules("") {
		errs = append(errs, rule.Validate())
	}
	return errs
}

// checkContent checks the keys that say where the entry's objects come from.
func (f entryFields) checkContent() error {
	switch {
	case f.Helm == nil && f.Manifest == "":
		return errors.New("the entry has no manifest, and no helm")
	case f.Helm == nil:
		return nil
	case f.Manifest != "":
		return errors.New("the entry has both manifest and helm: give each an entry of its own")
	case f.Helm.Chart == "":
		return errors.New("helm has no chart")
	case f.Namespace != "" && f.Helm.Namespace == "":
		return errors.New("namespace places no object: write it under helm")
	case f.Helm.Namespace != "" && len(validation.IsDNS1123Label(f.Helm.Namespace)) > 0:
		return fmt.Errorf("%q is not the name of a namespace", f.Helm.Namespace)
	}
	return nil
}
