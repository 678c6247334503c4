// Package review turns a diff into what a pull request needs: a comparison of two sources
// with no cluster, a report in JSON, and a comment in Markdown.
package review

import (
	"cmp"
	"errors"
	"maps"
	"runtime"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/base/errlist"
	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/report/diff"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Compare returns what would happen in a cluster if its source changed from base to next. namespace is the
// namespace of objects that name none.
func Compare(base, next *channel.Channel, namespace string) (*result.Result, error) {
	r := &result.Result{Outcomes: result.Notices(next.Notices...)}
	before := map[manifest.ID]channel.Declaration{}
	for _, d := range base.Declarations(nil, namespace) {
		before[d.ID] = d
	}
	unknown, broken := brokenAddons(base), brokenAddons(next)
	for _, name := range slices.Sorted(maps.Keys(unknown)) {
		cause := errlist.Split(unknown[name])[0].Error()
		reason := "addon " + name + " does not load in the base, so it has no objects there: " + cause
		r.Outcomes = append(r.Outcomes, result.Outcome{Addon: name, Action: result.Notice, Reason: reason})
	}
	for name, err := range broken {
		r.Outcomes = append(r.Outcomes, result.Failures(name, err)...)
	}

	declared := next.Declarations(nil, namespace)
	changes, errs := parallel.Try(declared, runtime.GOMAXPROCS(0), func(d channel.Declaration) (result.Outcome, error) {
		return changeOf(before[d.ID], d)
	})
	for i, change := range changes {
		delete(before, declared[i].ID)
		if change.Action != result.Unchanged {
			r.Outcomes = append(r.Outcomes, change)
		}
		if declared[i].Skip == "" && change.Action != result.Failed {
			r.AsDeclared++
		}
	}
	firstBroken := cmp.Or(slices.Sorted(maps.Keys(broken))...)
	for _, d := range before {
		if d.Skip == "" && broken[d.Addon.Name] == nil {
			r.Outcomes = append(r.Outcomes, removalOf(d, next, firstBroken))
		}
	}
	result.Sort(r.Outcomes)
	return r, errors.Join(errs...)
}

func brokenAddons(c *channel.Channel) map[string]error {
	broken := map[string]error{}
	for _, addon := range c.Addons {
		if addon.Err != nil {
			broken[addon.Name] = addon.Err
		}
	}
	return broken
}

// changeOf compares two declarations of an object. before is the zero value if the object is new.
func changeOf(before, after channel.Declaration) (change result.Outcome, err error) {
	change = result.Outcome{Addon: after.Addon.Name, Object: after.ID, Place: after.Position, Action: result.Unchanged}
	switch {
	case after.Err != nil:
		change.Action, change.Reason = result.Failed, after.Err.Error()
	case after.Skip != "":
	case before.Object == nil || before.Skip != "":
		change.Action = result.Created
		change.Diff, err = diff.Between(nil, after.Object)
	case before.Digest != after.Digest:
		change.Action = result.Updated
		if was := before.Defines; was != nil {
			if version, dropped := after.Defines.DroppedVersion(was.Storage); dropped {
				change.Action = result.Failed
				change.Reason = "it drops the version " + version + ", in which a cluster has stored its objects: " +
					"keep that version, with served: false"
			}
		}
		change.Diff, err = diff.Between(before.Object, after.Object)
	}
	return change, err
}

// holdsData lists the kinds that the guards keep if deleting the object would delete other objects too.
var holdsData = []schema.GroupKind{manifest.Namespace, manifest.CRD}

// removalOf predicts what happens to an object that leaves the source. It knows only the manifests: in a cluster,
// the guards and brakes may hold more deletes.
func removalOf(d channel.Declaration, next *channel.Channel, brokenAddon string) result.Outcome {
	removal := result.Outcome{Addon: d.Addon.Name, Object: d.ID, Action: result.Deleted}
	spec := d.Addon.Prune
	isItsAddon := func(addon *channel.Addon) bool { return addon.Name == d.Addon.Name }
	if at := slices.IndexFunc(next.Addons, isItsAddon); at >= 0 {
		spec = next.Addons[at].Prune
	}
	const channelName = "base"
	marked := d.Marked(manifest.Marks{Channel: channelName, Addon: d.Addon.Label, Hash: d.Digest})
	metadata := &metav1.ObjectMeta{
		Name:        d.Name,
		Namespace:   d.Namespace,
		Labels:      marked.Labels,
		Annotations: marked.Annotations,
	}
	object := cluster.Describe(d.GroupKind(), metadata)
	verdict := (&pruner.Pruner{Channel: channelName}).Screen(pruner.Candidate{Object: object})
	allowed := d.Annotations[manifest.PruneAnnotation] == manifest.PruneAllow
	switch {
	case !covers(spec, d.Object):
		removal.Action, removal.Reason = result.Kept, "is no longer declared, and no prune entry covers it"
	case verdict.Decision == pruner.Kept:
		removal.Action, removal.Reason = result.Kept, verdict.Reason
	case verdict.Decision == pruner.Releasable:
		removal.Action, removal.Reason = result.Released, verdict.Reason
	case brokenAddon != "":
		removal.Action, removal.Reason = result.Held, "may have moved to addon "+brokenAddon+", which does not load"
	case !allowed && (d.GroupKind() == manifest.PersistentVolumeClaim || d.GroupKind() == manifest.PersistentVolume):
		removal.Action, removal.Reason = result.Held, "may hold data"
	case !allowed && slices.Contains(holdsData, d.GroupKind()):
		removal.Reason = "(a cluster holds it if it has objects that are not leaving too)"
	}
	return removal
}

func covers(spec *channel.PruneSpec, object *manifest.Object) bool {
	return spec != nil && (spec.Auto || slices.ContainsFunc(spec.Kinds, func(kind pruner.KindSpec) bool {
		selector, err := labels.Parse(kind.LabelSelector)
		anywhere := len(kind.Namespaces) == 0 || object.Namespace == ""
		inNamespace := anywhere || slices.Contains(kind.Namespaces, object.Namespace)
		sameKind := kind.GroupKind() == object.GroupKind()
		return err == nil && sameKind && inNamespace && selector.Matches(labels.Set(object.Labels))
	}))
}
