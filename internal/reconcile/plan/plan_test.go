package plan_test

import (
	"cmp"
	"io"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

type stepCase struct {
	// source replaces that of the table.
	source  files
	given   func(*scene)
	intent  plan.Intent
	blocker plan.Blocker
	reason  string
}

// checkSteps checks the step of the object with a name.
func checkSteps(t *testing.T, source files, name string, cases map[string]stepCase) {
	t.Helper()
	for title, test := range cases {
		t.Run(title, func(t *testing.T) {
			if test.source == nil {
				test.source = source
			}
			got := newScene(t, test.source, test.given).step(name)
			if got.Intent != test.intent || got.Blocker != test.blocker || !strings.Contains(got.Reason, test.reason) {
				t.Errorf("got intent %d, blocker %d, reason %q; want %d, %d, %q",
					got.Intent, got.Blocker, got.Reason, test.intent, test.blocker, test.reason)
			}
		})
	}
}

func web(text string) files { return files{"web.yaml": text} }

func TestAnObjectIsWrittenOnlyIfItIsNotAsDeclared(t *testing.T) {
	createOnly := web(configMap("a, annotations: {channeld.io/apply: create-only, channeld.io/prune: keep}"))
	checkSteps(t, web(configMap("a")), "a", map[string]stepCase{
		"as applied":               {given: all(), intent: plan.Keep},
		"in a full pass":           {given: fullPass, intent: plan.Reapply},
		"new":                      {given: neverApplied("a"), intent: plan.Create},
		"its manifest has changed": {given: outdated("a"), intent: plan.Update},
		"its manifest has moved": {
			given:  annotated("a", manifest.FileAnnotation, "old.yaml"),
			intent: plan.Update,
			reason: "has moved from old.yaml",
		},
		"edited":                    {given: edited("a"), intent: plan.Repair, reason: "changed by kubectl-edit"},
		"deleted":                   {given: deleted("a"), intent: plan.Repair, reason: "deleted by somebody"},
		"not known to be undrifted": {given: restarted, intent: plan.Repair},
		"marked by format 1":        {given: annotated("a", manifest.StateAnnotation, ""), intent: plan.Keep},
		"shared":                    {given: annotated("a", manifest.SharedAnnotation, "true"), intent: plan.Keep},
		"terminating":               {given: terminating("a"), intent: plan.Wait, blocker: plan.NeedsDeletion},
		"create-only and edited":    {source: createOnly, given: all(edited("a"), fullPass), intent: plan.Keep},
		"create-only and deleted":   {source: createOnly, given: deleted("a"), intent: plan.Repair},
		"create-only and unprotected": {
			source: createOnly,
			given:  annotated("a", manifest.PruneAnnotation, ""),
			intent: plan.Update,
		},
		"its addon is suspended": {
			given:  all(outdated("a"), suspended("web")),
			intent: plan.Suspend,
			reason: "is suspended",
		},
		"another addon is suspended": {given: all(outdated("a"), suspended("dns")), intent: plan.Update},
		"it leaves a suspended addon": {
			given:  all(labelled(manifest.AddonLabel, "old"), suspended("old")),
			intent: plan.Suspend,
			reason: "stays in addon old",
		},
		"Flux is told to leave it": {
			given:  all(outdated("a"), annotated("a", "kustomize.toolkit.fluxcd.io/reconcile", "disabled")),
			intent: plan.Suspend,
			reason: "is marked",
		},
		"its kind is being listed": {
			given:   all(deleted("a"), unlisted(manifest.ConfigMap, live.ErrStillListing)),
			intent:  plan.Wait,
			blocker: plan.NeedsAnswer,
		},
		"its kind cannot be listed": {
			given:   unlisted(manifest.ConfigMap, io.EOF),
			intent:  plan.Fail,
			blocker: plan.NeedsRetry,
		},
		"declared twice": {
			source:  web(configMap("a") + configMap("a, labels: {a: b}")),
			given:   all(),
			intent:  plan.Fail,
			blocker: plan.NeedsPerson,
			reason:  "also declared",
		},
	})
}

func TestAnotherOwnersObjectIsAdoptedOnlyIfAsked(t *testing.T) {
	ofHelm := unmarked(map[string]string{"meta.helm.sh/release-name": "shop"})
	ofChannel := all(restarted, labelled(manifest.ChannelLabel, "other"))
	checkSteps(t, web(configMap("a")), "a", map[string]stepCase{
		"nobody's": {given: unmarked(nil), intent: plan.Adopt},
		"Flux's": {
			given:  unmarked(map[string]string{"kustomize.toolkit.fluxcd.io/name": "shop"}),
			intent: plan.Adopt,
		},
		"Helm's":           {given: ofHelm, intent: plan.Fail, blocker: plan.NeedsPerson, reason: `Helm release "shop"`},
		"Helm's, if asked": {given: all(ofHelm, adopting), intent: plan.Adopt},
		"Helm's, to be merged": {
			source: web(configMap("a, annotations: {channeld.io/apply: merge}")),
			given:  ofHelm,
			intent: plan.Adopt,
		},
		"a channel's":           {given: ofChannel, intent: plan.Fail, blocker: plan.NeedsPerson, reason: "--channel other"},
		"a channel's, if asked": {given: all(ofChannel, adopting), intent: plan.Adopt},
		"a namesake's": {
			given:   annotated("a", manifest.StateAnnotation, "team"),
			intent:  plan.Fail,
			blocker: plan.NeedsPerson,
			reason:  "--state-namespace team",
		},
		"a record, if asked": {
			given:   all(ofChannel, adopting, labelled(manifest.RecordLabel, "other")),
			intent:  plan.Fail,
			blocker: plan.NeedsPerson,
			reason:  "state of a channel",
		},
		"ours, less its label": {given: all(restarted, labelled(manifest.ChannelLabel, "")), intent: plan.Repair},
	})
}

func TestAFailureStandsUntilSomethingChanges(t *testing.T) {
	refused := all(outdated("a"), failed("a", plan.NeedsPerson))
	newManifest := func(s *scene) { s.Memory[s.declared["a"].ID].Failure.Marks.Hash = "earlier" }
	checkSteps(t, web(configMap("a")), "a", map[string]stepCase{
		"nothing does":      {given: refused, intent: plan.Fail, blocker: plan.NeedsPerson, reason: "refused"},
		"it is retried":     {given: all(refused, retrying), intent: plan.Update},
		"the manifest does": {given: all(refused, newManifest), intent: plan.Update},
		"the live object does": {
			given:  all(refused, func(s *scene) { s.live["a"].ResourceVersion = "2" }),
			intent: plan.Update,
		},
		"a reapply was refused": {
			given:  all(fullPass, failed("a", plan.NeedsPerson), func(s *scene) { s.Full = false }, retrying),
			intent: plan.Keep,
		},
		"a reapply went unheard": {
			given:  all(fullPass, failed("a", plan.NeedsRetry), func(s *scene) { s.Full = false }, retrying),
			intent: plan.Reapply,
		},
		"its retry is under way": {
			given:   all(refused, retrying, writing(&plan.Write{})),
			intent:  plan.Fail,
			blocker: plan.NeedsPerson,
		},
		"a passing one stands too": {
			given:   all(outdated("a"), failed("a", plan.NeedsRetry)),
			intent:  plan.Fail,
			blocker: plan.NeedsRetry,
		},
	})
}

// writing has a write of object a planned, of its manifest unless the write has marks.
func writing(write *plan.Write) func(*scene) {
	return func(s *scene) {
		write.Marks = cmp.Or(write.Marks, s.declared["a"].Marks)
		s.remember("a", func(h *plan.History) { h.Write = write })
	}
}

func TestAnObjectHasOneWriteAtATime(t *testing.T) {
	changed, earlier := outdated("a"), manifest.Marks{Hash: "earlier"}
	started := &plan.Write{Marks: earlier}
	if !started.Start() || started.Cancel() {
		t.Fatal("a write that has started can be cancelled")
	}
	reapplying := writing(&plan.Write{Reapply: true})
	checkSteps(t, web(configMap("a")), "a", map[string]stepCase{
		"the same is planned": {
			given:   all(changed, writing(&plan.Write{})),
			intent:  plan.Wait,
			blocker: plan.NeedsAnswer,
		},
		"an earlier one has started": {given: all(changed, writing(started)), intent: plan.Wait, blocker: plan.NeedsAnswer},
		"an earlier one gives way":   {given: all(changed, writing(&plan.Write{Marks: earlier})), intent: plan.Update},
		"a reapply gives way":        {given: all(edited("a"), reapplying), intent: plan.Repair},
		"a reapply is not repeated":  {given: all(fullPass, reapplying), intent: plan.Keep},
	})
}

func TestAnAddonThatHasNotBeenPlannedLetsNoDependentThrough(t *testing.T) {
	source := files{"dns.yaml": configMap("dns"), "web.yaml": configMap("a, annotations: {channeld.io/depends-on: dns}")}
	unplanned := func(s *scene) { s.unplanned.Insert("dns") }
	checkSteps(t, source, "a", map[string]stepCase{
		"a change": {given: all(unplanned, outdated("a")), intent: plan.Wait, blocker: plan.NeedsDependency},
		"a repair": {given: all(unplanned, edited("a")), intent: plan.Repair},
	})
}

func TestAnObjectOfSeveralAddonsWaitsOnlyIfAllOfThemDo(t *testing.T) {
	dependsOn := func(name, addon string) string {
		return configMap(name + ", annotations: {channeld.io/depends-on: " + addon + "}")
	}
	shared, isNew := configMap("shared"), all(neverApplied("shared"), unhealthy("base"))
	source := func(other string) files {
		return files{"app.yaml": shared + dependsOn("app", "base"), "base.yaml": configMap("base"), "other.yaml": other}
	}
	checkSteps(t, source(shared), "shared", map[string]stepCase{
		"another addon waits for nothing": {given: isNew, intent: plan.Create},
		"its own dependency declares it": {
			source: files{"app.yaml": shared + dependsOn("app", "base"), "base.yaml": shared + configMap("base")},
			given:  isNew, intent: plan.Create,
		},
		"the other addon waits too": {
			source: source(shared + dependsOn("other", "base")),
			given:  isNew, intent: plan.Wait, blocker: plan.NeedsDependency,
		},
		"the other addon is suspended": {
			given: all(isNew, suspended("other")), intent: plan.Wait, blocker: plan.NeedsDependency,
		},
	})
}

func TestAKindMustBeServedOrDefined(t *testing.T) {
	object := func(version, kind string) files {
		return web("{apiVersion: " + version + ", kind: " + kind + ", metadata: {name: widget}}")
	}
	isNew := neverApplied("widget")
	gated := files{
		"dns.yaml":  configMap("dns"),
		"web.yaml":  widget,
		"crds.yaml": definition + configMap("b, annotations: {channeld.io/depends-on: dns}"),
	}
	checkSteps(t, web(widget), "widget", map[string]stepCase{
		"neither": {
			given:   isNew,
			intent:  plan.Fail,
			blocker: plan.NeedsKind,
			reason:  "no manifest holds its CustomResourceDefinition",
		},
		"a mistyped kind": {
			source:  object("v1", "ConfigMapp"),
			given:   isNew,
			intent:  plan.Fail,
			blocker: plan.NeedsKind,
			reason:  "did you mean ConfigMap",
		},
		"the wrong group": {
			source:  object("v1", "Deployment"),
			given:   isNew,
			intent:  plan.Fail,
			blocker: plan.NeedsKind,
			reason:  "did you mean apiVersion apps/v1",
		},
		"the wrong version": {
			source:  object("apps/v2", "Deployment"),
			given:   isNew,
			intent:  plan.Fail,
			blocker: plan.NeedsKind,
			reason:  "use apps/v1",
		},
		"defined": {
			source: gated,
			given:  all(isNew, neverApplied("widgets.example.com")),
			intent: plan.Create,
		},
		"defined by one that waits": {
			source:  gated,
			given:   all(isNew, neverApplied("widgets.example.com"), unhealthy("dns")),
			intent:  plan.Wait,
			blocker: plan.NeedsDependency,
			reason:  "waits for CustomResourceDefinition",
		},
		"served without that change": {
			source: gated,
			given:  all(isNew, outdated("widgets.example.com"), unhealthy("dns"), widgetsServed),
			intent: plan.Create,
		},
	})
}

func widgetsServed(s *scene) {
	s.Catalog = catalogWith(schema.GroupKind{Group: "example.com", Kind: "Widget"})
}

func TestChangesWaitForTheAddonsThatTheyDependOn(t *testing.T) {
	dependent := configMap("a, annotations: {channeld.io/depends-on: dns}")
	on := func(dns string) files { return files{"web.yaml": dependent, "dns.yaml": dns} }
	chain := on(configMap("dns, annotations: {channeld.io/depends-on: net}"))
	chain["net.yaml"] = configMap("net")
	changed := outdated("a")
	checkSteps(t, on(configMap("dns")), "a", map[string]stepCase{
		"healthy": {given: changed, intent: plan.Update},
		"unhealthy": {
			given:   all(changed, unhealthy("dns")),
			intent:  plan.Wait,
			blocker: plan.NeedsDependency,
			reason:  "waits for addon dns: ConfigMap default/dns is not ready: no Pod",
		},
		"health is not looked at": {
			given:  all(changed, unhealthy("dns"), func(s *scene) { s.Health = false }),
			intent: plan.Update,
		},
		"not applied yet": {
			given:   all(neverApplied("a"), outdated("dns")),
			intent:  plan.Wait,
			blocker: plan.NeedsDependency,
			reason:  "is not applied yet",
		},
		"an adoption waits too": {
			given:   all(unmarked(nil), unhealthy("dns")),
			intent:  plan.Wait,
			blocker: plan.NeedsDependency,
		},
		"a repair does not": {given: all(edited("a"), unhealthy("dns")), intent: plan.Repair},
		"in a full pass":    {given: all(changed, fullPass), intent: plan.Update},
		"refused": {
			given:   all(changed, outdated("dns"), failed("dns", plan.NeedsPerson)),
			intent:  plan.Wait,
			blocker: plan.NeedsPerson,
			reason:  "cannot be applied",
		},
		"suspended and absent": {
			given:   all(changed, neverApplied("dns"), suspended("dns")),
			intent:  plan.Wait,
			blocker: plan.NeedsPerson,
		},
		"suspended and there": {given: all(changed, suspended("dns")), intent: plan.Update},
		"broken": {
			source:  on("{"),
			given:   changed,
			intent:  plan.Wait,
			blocker: plan.NeedsPerson,
			reason:  "it does not load",
		},
		"a kind is not established": {
			source:  on(definition),
			given:   changed,
			intent:  plan.Wait,
			blocker: plan.NeedsDependency,
			reason:  plan.NotEstablished,
		},
		"a kind is established": {
			source: on(definition),
			given:  all(changed, widgetsServed),
			intent: plan.Update,
		},
		"waiting for a refused one": {
			source:  chain,
			given:   all(changed, outdated("dns"), outdated("net"), failed("net", plan.NeedsPerson)),
			intent:  plan.Wait,
			blocker: plan.NeedsPerson,
		},
		"what that depends on is unhealthy": {source: chain, given: all(changed, unhealthy("net")), intent: plan.Update},
	})
}

func TestAnAddonThatChangesItsFormWaitsForTheSourceToRest(t *testing.T) {
	editing := func(s *scene) { s.QuietAt = noon.Add(time.Second) }
	was := func(form string) func(*scene) {
		return func(s *scene) { s.State.Addons = map[string]*record.Addon{"web": {Form: form}} }
	}
	changed := outdated("a")
	checkSteps(t, web(configMap("a")), "a", map[string]stepCase{
		"the addon's form": {given: all(changed, editing, was("built")), intent: plan.Wait, blocker: plan.NeedsTime},
		"the channel's form": {
			given:   all(changed, editing, func(s *scene) { s.State.Form = "entries" }),
			intent:  plan.Wait,
			blocker: plan.NeedsTime,
		},
		"once it rests":    {given: all(changed, was("built"), func(s *scene) { s.QuietAt = noon }), intent: plan.Update},
		"the same form":    {given: all(changed, editing, was("files")), intent: plan.Update},
		"no recorded form": {given: all(changed, editing, was("")), intent: plan.Update},
	})
}

func TestASelfRemovingJobRunsOnceForItsContentAndWebhooks(t *testing.T) {
	recorded := func(s *scene) {
		job := s.declared["job"]
		s.State.Jobs = map[string]record.Job{job.Key(): {Addon: "web", Hash: plan.JobHash(&s.Input, job)}}
	}
	justStarted := func(s *scene) { s.remember("job", func(h *plan.History) { h.JobStarted = true }) }
	newWebhook := func(s *scene) { s.live["webhook"].UID = "new" }
	gone := deleted("job")
	const job = "---\n{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {ttlSecondsAfterFinished: 0}}"
	source := web(webhook + job)
	checkSteps(t, source, "job", map[string]stepCase{
		"never started":           {given: neverApplied("job"), intent: plan.Create},
		"running, in a full pass": {given: all(recorded, edited("job"), fullPass), intent: plan.Keep},
		"being removed":           {given: all(recorded, terminating("job")), intent: plan.Keep},
		"gone":                    {given: all(recorded, gone, restarted, fullPass), intent: plan.Keep},
		"gone before its record":  {given: all(justStarted, gone), intent: plan.Keep},
		"changed since its start": {
			given: all(
				justStarted,
				gone,
				func(s *scene) { s.remember("job", func(h *plan.History) { h.Applied.Hash = "earlier" }) },
			),
			intent: plan.Create,
		},
		"its webhook is new": {given: all(recorded, gone, newWebhook), intent: plan.Create},
		"its webhook is not known": {
			given:  all(recorded, gone, deleted("webhook"), unlisted(webhookKind, io.EOF)),
			intent: plan.Keep,
		},
	})
}
