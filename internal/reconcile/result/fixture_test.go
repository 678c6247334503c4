package result_test

import (
	"strings"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

var marks = manifest.Marks{Channel: "platform", Addon: "web", Hash: "1"}

func id(name string) manifest.ID { return manifest.NewID(manifest.ConfigMap, "default", name) }

// addon returns addon web, which declares ConfigMap a.
func addon(changes ...func(*channel.Addon)) *plan.Addon {
	source := &channel.Addon{Name: "web", Label: "web", Content: "new", Form: spec.FormFiles}
	source.Prune = &pruner.PruneSpec{}
	for _, change := range changes {
		change(source)
	}
	made := &plan.Addon{Addon: source, Scope: live.Scope{}}
	if made.Usable() {
		declaration := channel.Declaration{Object: &manifest.Object{ID: id("a")}, Addon: source}
		made.Objects = []*plan.Object{{Declaration: declaration, Marks: marks}}
		made.Scope.Add(manifest.ConfigMap, "default")
	}
	return made
}

// planOf returns a plan whose steps are all for the addon's object.
func planOf(steps ...plan.Step) plan.Plan {
	made := plan.Plan{Label: "web", Addon: addon()}
	for _, step := range steps {
		step.Object = made.Addon.Objects[0]
		made.Steps = append(made.Steps, step)
	}
	return made
}

func liveObject(id manifest.ID, changes ...func(*live.Object)) *live.Object {
	described := &cluster.Object{ID: id, UID: "1", Labels: marks.Labels(), Annotations: marks.Annotations(id)}
	object := &live.Object{Object: described, Fields: 1}
	for _, change := range changes {
		change(object)
	}
	return object
}

func outcome(action result.Action, name string) result.Outcome {
	return result.Outcome{Addon: "web", Object: id(name), Action: action}
}

// describe gives "action name" for each outcome.
func describe(outcomes []result.Outcome) string {
	var parts []string
	for _, o := range outcomes {
		parts = append(parts, strings.TrimSpace(string(o.Action)+" "+o.Object.Name))
	}
	return strings.Join(parts, ", ")
}
