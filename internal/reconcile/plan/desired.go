package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Desired is what a revision asks of one cluster. It never changes.
type Desired struct {
	Channel *channel.Channel
	Target  Target
	// Addons are keyed by label. An addon that has not changed since the previous Desired keeps its pointer.
	Addons map[string]*Addon
	// Objects holds the objects of all addons. Manifests also holds the objects that are skipped and never applied.
	Objects   map[manifest.ID]*Object
	Manifests map[manifest.ID]*manifest.Object
	// Scope is where the objects are. Versions is the API version in which each kind is declared.
	Scope    live.Scope
	Versions map[schema.GroupKind]string

	// Overrides are keyed by label. TakenBack are the objects that rollbacks delete.
	Overrides map[string]Override
	TakenBack sets.Set[manifest.ID]

	definitions map[schema.GroupKind]*Object
	skipped     []*manifest.Object
	// releases holds the label of each release's addon.
	releases map[manifest.ReleaseKey]string
	// declarers finds the addons that declare each object. Few plans need this, so it is computed on first use.
	declarers func() map[manifest.ID][]*Addon
}

// Override says that a kept content takes the place of an addon of the source.
type Override struct {
	// Back is the rollback. It is nil for a content on trial, which overrides only a source that cannot be read.
	Back *record.Back
	// Err is what is wrong with the source's addon, if anything.
	Err error
}

// Target holds the settings, other than the source, that the objects and their marks depend on.
type Target struct {
	Channel, StateNamespace string
	// Namespace is the default namespace, for objects that name no namespace.
	Namespace string
}

// Declare computes the desired state. extra are the objects that channeld itself adds to addons. previous may be nil.
func Declare(
	c *channel.Channel, extra []channel.Declaration, target Target, catalog *cluster.Catalog, previous *Desired,
) *Desired {
	declarations := Declarations(c, target, catalog)
	for _, added := range extra {
		if !slices.ContainsFunc(declarations, func(d channel.Declaration) bool { return d.ID == added.ID }) {
			declarations = append(declarations, added)
		}
	}
	d := &Desired{
		Channel:     c,
		Target:      target,
		Addons:      make(map[string]*Addon, len(c.Addons)),
		Scope:       live.Scope{},
		Versions:    map[schema.GroupKind]string{},
		definitions: map[schema.GroupKind]*Object{},
		releases:    map[manifest.ReleaseKey]string{},
	}
	d.declarers = sync.OnceValue(d.findDeclarers)
	byAddon := make(map[*channel.Addon][]channel.Declaration, len(c.Addons))
	for _, addon := range c.Addons {
		byAddon[addon] = make([]channel.Declaration, 0, len(addon.Objects))
	}
	for _, declaration := range declarations {
		if declaration.Skip == "" {
			byAddon[declaration.Addon] = append(byAddon[declaration.Addon], declaration)
		} else {
			d.skipped = append(d.skipped, declaration.Object)
		}
	}
	for _, addon := range c.Addons {
		if previous.has(addon, byAddon[addon], target, c.Form) {
			d.add(previous.Addons[addon.Label])
		} else {
			d.add(d.newAddon(addon, byAddon[addon]))
		}
	}
	d.index(cmp.Or(previous, &Desired{Objects: map[manifest.ID]*Object{}, Manifests: map[manifest.ID]*manifest.Object{}}))
	return d
}

// Declarations returns a channel's objects, named as a cluster will name them.
func Declarations(c *channel.Channel, target Target, catalog *cluster.Catalog) []channel.Declaration {
	return c.Declarations(func(kind schema.GroupKind) (namespaced, known bool) {
		resource, err := catalog.Find(kind, "")
		return resource.Namespaced, err == nil
	}, target.Namespace)
}

// ErrUnread is the error of each addon of a source that has never been read. A pass reports nothing about such an
// addon.
var ErrUnread = errors.New("the source has not been read")

// index builds Objects and Manifests from the maps of the previous state, because copying a large map is many times
// faster than filling a new map.
func (d *Desired) index(previous *Desired) {
	d.Objects, d.Manifests = maps.Clone(previous.Objects), maps.Clone(previous.Manifests)
	changed := d.ChangedSince(previous)
	for _, object := range previous.ObjectsOf(changed) {
		delete(d.Objects, object.ID)
		delete(d.Manifests, object.ID)
	}
	for _, object := range previous.skipped {
		delete(d.Manifests, object.ID)
	}
	for _, object := range d.ObjectsOf(changed) {
		d.Objects[object.ID] = object
		d.Manifests[object.ID] = object.Object
	}
	for _, object := range d.skipped {
		d.Manifests[object.ID] = object
	}
}

// ObjectsOf returns the objects of the addons with some labels.
func (d *Desired) ObjectsOf(labels []string) (objects []*Object) {
	for _, label := range labels {
		if addon := d.Addons[label]; addon != nil {
			objects = append(objects, addon.Objects...)
		}
	}
	return objects
}

func (d *Desired) newAddon(source *channel.Addon, declarations []channel.Declaration) *Addon {
	addon := &Addon{
		Addon:       source,
		Objects:     make([]*Object, len(declarations)),
		Scope:       live.Scope{},
		versions:    map[schema.GroupKind]string{},
		definitions: map[schema.GroupKind]*Object{},
	}
	for i, declaration := range declarations {
		marks := manifest.Marks{
			Channel:        d.Target.Channel,
			StateNamespace: d.Target.StateNamespace,
			Addon:          source.Label,
			File:           declaration.Position.File,
			Hash:           declaration.Digest,
		}
		// kOps updates objects that addon-manager would only create, such as the configuration of CoreDNS. So the label has
		// no effect in a channel file.
		ensureExists := d.Channel.File == "" && declaration.Labels["addonmanager.kubernetes.io/mode"] == "EnsureExists"
		if ensureExists || declaration.Bears(manifest.CreateOnlyMarkers) {
			marks.Hash = manifest.CreateOnlyHash(declaration.Annotations)
		}
		if declaration.Hook != nil {
			marks.Hash = manifest.HookHash("")
		}
		addon.Objects[i] = &Object{declaration, marks}
		addon.Scope.Add(declaration.GroupKind(), declaration.Namespace)
		addon.versions[declaration.GroupKind()] = declaration.Version
		if declaration.Defines != nil {
			addon.definitions[declaration.Defines.GroupKind] = addon.Objects[i]
		}
	}
	if addon.Usable() {
		addon.Releases = releasesOf(addon)
	}
	return addon
}

func (d *Desired) add(addon *Addon) {
	d.Addons[addon.Label] = addon
	d.Scope.Merge(addon.Scope)
	maps.Copy(d.Versions, addon.versions)
	maps.Copy(d.definitions, addon.definitions)
	for _, release := range addon.Addon.Releases {
		d.releases[release.Key] = addon.Label
	}
}

// DefinitionOf returns the declared CRD of a kind, or nil.
func (d *Desired) DefinitionOf(kind schema.GroupKind) *Object { return d.definitions[kind] }

// alsoDeclaredBy returns the addons that declare an object, besides the addon that the object counts as a part of.
func (d *Desired) alsoDeclaredBy(id manifest.ID) []*Addon { return d.declarers()[id] }

func (d *Desired) findDeclarers() map[manifest.ID][]*Addon {
	declarers := map[manifest.ID][]*Addon{}
	for _, addon := range d.Addons {
		for _, written := range addon.Addon.Objects {
			// The object is known under its place in the cluster, which depends on its kind's scope.
			namespaced := !d.Scope[written.GroupKind()].Has("")
			object := d.Objects[written.InScope(namespaced, d.Target.Namespace)]
			if object != nil && written.Skip == "" && object.Marks.Addon != addon.Label {
				declarers[object.ID] = append(declarers[object.ID], addon)
			}
		}
	}
	return declarers
}

// AddonOfRelease returns the label of the addon that has a release, or "".
func (d *Desired) AddonOfRelease(key manifest.ReleaseKey) string { return d.releases[key] }

// has reports whether d has the addon with the same settings and objects. d may be nil.
func (d *Desired) has(source *channel.Addon, declarations []channel.Declaration, target Target, form spec.Form) bool {
	if d == nil || d.Target != target || d.Channel.Form != form || d.Addons[source.Label] == nil {
		return false
	}
	known := d.Addons[source.Label]
	sameObject := func(a *Object, b channel.Declaration) bool {
		return a.ID == b.ID && a.Digest == b.Digest && a.Position == b.Position && sameError(a.Err, b.Err)
	}
	return sameSettings(*known.Addon, *source) && slices.EqualFunc(known.Objects, declarations, sameObject)
}

func sameSettings(a, b channel.Addon) bool {
	sameErr := sameError(a.Err, b.Err)
	a.Objects, a.Err = nil, nil
	b.Objects, b.Err = nil, nil
	return sameErr && reflect.DeepEqual(a, b)
}

func sameError(a, b error) bool { return a == nil && b == nil || fmt.Sprint(a) == fmt.Sprint(b) }

// ChangedSince returns the labels of the addons that are new, have changed or have left since an earlier state.
func (d *Desired) ChangedSince(previous *Desired) []string {
	var labels []string
	for label, addon := range d.Addons {
		if previous.Addons[label] != addon {
			labels = append(labels, label)
		}
	}
	for label := range previous.Addons {
		if d.Addons[label] == nil {
			labels = append(labels, label)
		}
	}
	return labels
}

// FitsScopes reports whether the catalog agrees with d about which kinds are namespaced. It may not, because the scope
// of a kind had to be guessed if the kind was not served yet.
func (d *Desired) FitsScopes(catalog *cluster.Catalog) bool {
	for kind, namespaces := range d.Scope {
		if resource, err := catalog.Find(kind, ""); err == nil && resource.Namespaced == namespaces.Has("") {
			return false
		}
	}
	return true
}

// AllServed reports whether a catalog has every kind in the version that is declared.
func (d *Desired) AllServed(catalog *cluster.Catalog) bool {
	for _, addon := range d.Addons {
		for kind, version := range addon.versions {
			if _, err := catalog.Find(kind, version); err != nil {
				return false
			}
		}
	}
	return true
}

// Frozen reports whether an addon's live objects must be left as they are, whether they are declared or not. That is
// so if the addon is suspended or not usable.
func (d *Desired) Frozen(label string, controls record.Controls, now time.Time) bool {
	_, suspended := controls.Suspended(label, now)
	addon := d.Addons[label]
	return suspended || addon != nil && !addon.Usable()
}

// Leftovers returns the live objects in own that the source does not declare.
func (d *Desired) Leftovers(own []*live.Object) []*live.Object {
	var leftovers []*live.Object
	for _, object := range own {
		if d.Manifests[object.ID] == nil {
			leftovers = append(leftovers, object)
		}
	}
	return leftovers
}

// WithoutAliases leaves out of own each undeclared object that is also there under a declared ID. The API server
// shows some objects in two API groups, and a manifest can move from one group to the other.
func (d *Desired) WithoutAliases(own []*live.Object) []*live.Object {
	if len(d.Leftovers(own)) == 0 {
		return own
	}
	declared := sets.New[types.UID]()
	for _, object := range own {
		if d.Manifests[object.ID] != nil {
			declared.Insert(object.UID)
		}
	}
	return slices.DeleteFunc(slices.Clone(own), func(object *live.Object) bool {
		return d.Manifests[object.ID] == nil && declared.Has(object.UID)
	})
}
