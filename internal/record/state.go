// Package record keeps a channel's only state: the ConfigMap channeld-<channel>,
// the controls that are annotations on it, and the Lease of the same name.
package record

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/suggest"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// State is what the record holds. Clusters store it, so a change that would break the records of an earlier version
// needs a new Format and a migration.
//
// States share their maps and addons. To change a map or an addon, change a copy.
type State struct {
	// Source is the location of the manifests. ChannelFile is the name of their kind: Addons file, if there was such a
	// file.
	Source      string `json:"source,omitempty"`
	ChannelFile string `json:"channelFile,omitempty"`
	// Query is a digest of the query of a source that is a URL.
	Query string `json:"query,omitempty"`
	// Namespace is the default namespace, for objects that name no namespace.
	Namespace string `json:"namespace,omitempty"`
	// Variables lists the flags that the variables came from. It is empty if substitution was off.
	Variables []string `json:"variables,omitempty"`
	// Form is the spec.Form in which the source was last applied.
	Form string `json:"form,omitempty"`
	// Revision is the last revision that was read.
	Revision string `json:"revision,omitempty"`
	// RevisionSince is when Revision was first read.
	RevisionSince time.Time `json:"revisionSince,omitzero"`
	// Ancestors are the abbreviated hashes of some commits that Revision contains.
	Ancestors []string `json:"ancestors,omitempty"`
	// FullPass is when the last full pass began. Resynced is the value of the resync control that this pass answered.
	FullPass time.Time `json:"fullPass,omitzero"`
	Resynced string    `json:"resynced,omitempty"`

	// Addons are keyed by their label value.
	Addons map[string]*Addon `json:"addons"`
	// Jobs holds, by manifest.ID.Key, the self-removing Jobs that have been started.
	Jobs map[string]Job `json:"jobs,omitempty"`
	// Releases holds the releases of charts, by NAMESPACE/NAME.
	Releases map[manifest.ReleaseKey]Release `json:"releases,omitempty"`
	Brakes   BrakeHistory                    `json:"doubts,omitzero"`

	// History holds the last revisions that have changed something, the latest first.
	History []Revision `json:"history,omitempty"`
	// Notified holds the problems for which a notification has been sent, and no recovery has been sent yet.
	Notified map[string]string `json:"notified,omitempty"`
	// Hold is the argument for `prune approve` that releases the deletes that brakes hold.
	Hold string `json:"hold,omitempty"`
	// Problems is a sample, and Omitted counts the other problems. The encoder needs these two fields to be last.
	Problems []Problem `json:"problems,omitempty"`
	Omitted  int       `json:"omitted,omitempty"`
}

// Addon is what is known of one addon, which may have left the source.
type Addon struct {
	Name  string `json:"name"`
	Phase Phase  `json:"state,omitempty"`
	// Stale is set while Phase is not yet about the channel's revision, or about a retry that has begun.
	Stale bool `json:"stale,omitempty"`
	// Revision is the last revision at which the addon was wholly applied. Content is the digest of the addon's objects
	// at that revision. Changed is when Content last changed.
	Revision string    `json:"revision,omitempty"`
	Content  string    `json:"content,omitempty"`
	Changed  time.Time `json:"changed,omitzero"`
	Objects  int       `json:"objects,omitempty"`
	Held     int       `json:"held,omitempty"`
	Left     bool      `json:"left,omitempty"`

	Prune     *pruner.PruneSpec `json:"prune,omitempty"`
	Selector  map[string]string `json:"selector,omitempty"`
	DependsOn []string          `json:"dependsOn,omitempty"`
	// Kinds says where the addon may have objects: the namespaces of each
	// "Kind.group". It is widened before an apply and narrowed only after a delete.
	Kinds map[string][]string `json:"kinds,omitempty"`

	// Digest is a digest of the addon's live objects, from when they were last known not to have drifted. It leaves out
	// the objects in Unverified.
	Digest     string   `json:"digest,omitempty"`
	Unverified []string `json:"unverified,omitempty"`
	// KOps identifies the entry for which kOps' annotation was last made current.
	KOps string `json:"kops,omitempty"`
	// Form is the spec.Form in which the addon was last applied.
	Form     string    `json:"form,omitempty"`
	Rollback *Rollback `json:"rollback,omitempty"`
}

// Job records the last start of a Job that removes itself when it has finished.
type Job struct {
	Addon string `json:"addon"`
	Hash  string `json:"hash"`
	// Content is a digest of the Job's manifest alone. It identifies the Job after a move to another addon.
	Content string `json:"content,omitempty"`
	// Failure says how the Job has failed, or is empty.
	Failure string `json:"failure,omitempty"`
}

// Problem is something that an operator may want to know about. Object is empty if the problem concerns a whole addon.
// Addon is empty too if it concerns the channel.
type Problem struct {
	Addon  string      `json:"addon,omitempty"`
	Object manifest.ID `json:"object,omitzero"`
	Type   string      `json:"type"`
	Reason string      `json:"reason"`
	// Brake names the brake that holds a delete. If a guard holds the delete, Cause is the object that the guard
	// protects.
	Brake string      `json:"brake,omitempty"`
	Cause manifest.ID `json:"cause,omitzero"`
}

// Scope returns where the addon may have objects.
func (a *Addon) Scope() live.Scope {
	scope := live.Scope{}
	for kind, namespaces := range a.Kinds {
		scope.Add(schema.ParseGroupKind(kind), namespaces...)
	}
	return scope
}

// Covers reports whether the addon may have objects of this kind in this namespace. a may be nil.
func (a *Addon) Covers(id manifest.ID) bool {
	return a != nil && slices.Contains(a.Kinds[id.GroupKind().String()], id.Namespace)
}

// KindsOf returns a scope as Addon.Kinds holds it.
func KindsOf(scope live.Scope) map[string][]string {
	kinds := make(map[string][]string, len(scope))
	for kind, namespaces := range scope {
		kinds[kind.String()] = sets.List(namespaces)
	}
	return kinds
}

// OwnRules returns prune rules that match every object that the addon may have. label is the addon's label.
func (a *Addon) OwnRules(label string) []pruner.Rule {
	var rules []pruner.Rule
	for _, name := range slices.Sorted(maps.Keys(a.Kinds)) {
		kind := schema.ParseGroupKind(name)
		rules = append(rules, pruner.Rule{Addon: label, KindSpec: pruner.KindSpec{Group: kind.Group, Kind: kind.Kind}})
	}
	return rules
}

// NameOf returns the name of the addon with a label.
func (s *State) NameOf(label string) string {
	if addon := s.Addons[label]; addon != nil {
		return addon.Name
	}
	return label
}

// RollbackOf returns the rollback state of the addon with a label, or nil.
func (s *State) RollbackOf(label string) *Rollback { return cmp.Or(s.Addons[label], &Addon{}).Rollback }

// Scope returns where the channel may have objects.
func (s *State) Scope() live.Scope {
	scope := live.Scope{}
	for _, addon := range s.Addons {
		for kind, namespaces := range addon.Kinds {
			scope.Add(schema.ParseGroupKind(kind), namespaces...)
		}
	}
	return scope
}

// ComesFrom reports whether a location is the recorded source. query is the digest of the location's query. The result
// is true if no source is recorded. A channel file and its directory count as the same source.
func (s *State) ComesFrom(location, query string) bool {
	file := "/" + s.ChannelFile
	sameQuery := s.Query == "" || s.Query == query
	return s.Source == "" || sameQuery && strings.TrimSuffix(s.Source, file) == strings.TrimSuffix(location, file)
}

// Find returns the label of the addon with a name.
func (s *State) Find(name string) (string, error) {
	if label := manifest.LabelValue(name); s.Addons[label] != nil {
		return label, nil
	}
	var names []string
	for _, addon := range s.Addons {
		names = append(names, addon.Name)
	}
	return "", fmt.Errorf("the channel has no addon %q%s", name, suggest.Near(name, names))
}

// shortCommit is how many digits of an ancestor the record keeps.
const shortCommit = 12

// ShortCommits returns commits as State.Ancestors holds them.
func ShortCommits(commits []string) (short []string) {
	for _, commit := range commits {
		short = append(short, commit[:min(len(commit), shortCommit)])
	}
	return short
}

// Contains reports whether the recorded revision, or one of its ancestors, matches an abbreviated revision.
func (s *State) Contains(revision string) bool {
	matches := func(ancestor string) bool {
		return strings.HasPrefix(ancestor, revision) || strings.HasPrefix(revision, ancestor)
	}
	return s.Revision != "" && strings.HasPrefix(s.Revision, revision) || slices.ContainsFunc(s.Ancestors, matches)
}
