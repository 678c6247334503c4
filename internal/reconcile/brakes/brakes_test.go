package brakes_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

const syncOptions = "argocd.argoproj.io/sync-options"

var (
	errUnreadable = errors.New("connection refused")

	none       = brakes.Details{}
	unreadable = brakes.Details{Err: errUnreadable}
	addressed  = brakes.Details{Address: "192.0.2.1"}
	isCritical = brakes.Details{PriorityClass: "system-cluster-critical"}
	crashing   = brakes.Details{Unready: "0 of 1 replicas are ready"}
	dataClaim  = []manifest.ID{id(manifest.PersistentVolumeClaim, "data")}
	hostPort53 = []string{"host port 53/UDP"}

	nothingDeclared = func(s *scene) { s.source = files{} }
	brokenDNS       = file("dns/app.yaml", "{")
	sharedClaim     = replaced(brakes.Details{Claims: dataClaim}, brakes.Details{Claims: dataClaim, Unready: "pending"})
	addressTaken    = all(
		oldIs(manifest.Service, none),
		file("web/new.yaml", "{apiVersion: v1, kind: Service, metadata: {name: new}}"),
		unapplied(id(manifest.Service, "new"), plan.Step{Failure: &plan.Failure{AddressTaken: true}}),
	)
)

// brakeCases has, for each brake, rows that it holds and rows that it nearly does.
var brakeCases = []struct {
	brake brakes.Name
	name  string
	given func(*scene)
	// reason is part of that of the hold. Without one, the delete goes ahead.
	reason       string
	waits, retry bool
}{
	{brake: "empty-source", name: "no objects", given: nothingDeclared, reason: "the source is empty"},
	{brake: "empty-source", name: "one object", given: func(s *scene) { delete(s.source, "web/app.yaml") }},

	{
		brake:  "new-source",
		name:   "it was live when the source declared none",
		given:  func(s *scene) { s.State.Brakes.Disjoint = [][]string{{"a"}, {"old"}} },
		reason: "the right source",
	},
	{brake: "new-source", name: "only others were", given: func(s *scene) { s.State.Brakes.Disjoint = [][]string{{"a"}} }},

	{
		brake:  "empty-file",
		name:   "its file is empty",
		given:  file("web/old.yaml", ""),
		reason: "came from web/old.yaml, which is still there",
	},
	{
		brake:  "empty-file",
		name:   "its file is ignored",
		given:  all(file("web/old.yaml", configMap("old")), file(".channeldignore", "old.yaml")),
		reason: "yields nothing",
	},
	{
		brake:  "empty-file",
		name:   "an empty file is new in its addon",
		given:  file("web/renamed.yaml", ""),
		reason: "renamed to web/renamed.yaml",
	},
	{
		brake:  "empty-file",
		name:   "an empty file of its name is new elsewhere",
		given:  file("dns/old.yaml", ""),
		reason: "renamed to dns/old.yaml",
	},
	{
		brake: "empty-file",
		name:  "its file yields another object",
		given: all(file("web/old.yaml", configMap("other")), file("web/empty.yaml", "")),
	},
	{brake: "empty-file", name: "an unrelated file is empty", given: file("dns/empty.yaml", "")},

	{brake: "broken-addon", name: "another addon does not load", given: brokenDNS, reason: "moved to addon dns"},
	{brake: "broken-addon", name: "another addon has a file that is no manifest", given: file("dns/values.yaml", "a: b")},

	{
		brake:  "unrecorded",
		name:   "the record did not know of it",
		given:  func(s *scene) { s.State.Brakes.Unrecorded = []string{"old"} },
		reason: "the record does not know it",
	},
	{
		brake: "unrecorded",
		name:  "the record did not know of another",
		given: func(s *scene) { s.State.Brakes.Unrecorded = []string{"a"} },
	},

	{
		brake:  "namesake",
		name:   "another record covers it",
		given:  all(fromFormat1, namesakeIn("default")),
		reason: "in namespace team",
	},
	{
		brake:  "namesake",
		name:   "other records cannot be read",
		given:  all(fromFormat1, func(s *scene) { s.NamesakesErr = errUnreadable }),
		reason: "connection refused",
		retry:  true,
	},
	{brake: "namesake", name: "the other record covers another namespace", given: all(fromFormat1, namesakeIn("shop"))},
	{brake: "namesake", name: "its marks name our record", given: namesakeIn("default")},

	{
		brake:  "operator",
		name:   "a custom kind cannot be listed",
		given:  all(oldIs(manifest.Deployment, none), func(s *scene) { s.UnlistedResource = database }),
		reason: "Database.example.com",
	},
	{
		brake: "operator",
		name:  "it is a custom resource itself",
		given: all(oldIs(widget, none), func(s *scene) { s.UnlistedResource = database }),
	},

	{
		brake:  "replacement",
		name:   "its addon has an error",
		given:  func(s *scene) { s.Failing = sets.New("web") },
		reason: "addon web has an error",
	},
	{brake: "replacement", name: "another addon has an error", given: func(s *scene) { s.Failing = sets.New("dns") }},
	{
		brake:  "replacement",
		name:   "its addon is not wholly applied",
		given:  unapplied(id(manifest.ConfigMap, "web"), plan.Step{}),
		reason: "addon web is wholly applied",
	},
	{
		brake:  "replacement",
		name:   "one of its kind is missing elsewhere",
		given:  unapplied(id(manifest.ConfigMap, "dns"), plan.Step{}),
		reason: "ConfigMap default/dns exists",
	},
	{
		brake: "replacement",
		name:  "one of its name is missing elsewhere",
		given: all(
			file("dns/b.yaml", workload("Deployment", "old")),
			unapplied(id(manifest.Deployment, "old"), plan.Step{}),
		),
		reason: "Deployment default/old exists",
	},
	{
		brake: "replacement",
		name:  "one of another kind is missing elsewhere",
		given: all(oldIs(widget, none), unapplied(id(manifest.ConfigMap, "dns"), plan.Step{})),
	},
	{
		brake: "replacement",
		name:  "one of its kind is only out of date elsewhere",
		given: unapplied(id(manifest.ConfigMap, "dns"), plan.Step{
			Live: &live.Object{Object: marked(id(manifest.ConfigMap, "dns"), "dns/app.yaml")},
		}),
	},
	{
		brake:  "replacement",
		name:   "a third Service has the new one's address",
		given:  addressTaken,
		reason: "fix Service default/new",
	},
	{
		brake: "replacement",
		name:  "it has the new Service's address",
		given: all(addressTaken, func(s *scene) { s.Displaced = sets.New[types.UID]("old") }),
	},
	{
		brake:  "replacement",
		name:   "its addon waits for health",
		given:  func(s *scene) { s.Unhealthy = map[string]string{"web": "no Pod"} },
		reason: "addon web is healthy: no Pod",
		waits:  true,
	},
	{
		brake: "replacement",
		name:  "another addon waits for health",
		given: func(s *scene) { s.Unhealthy = map[string]string{"dns": "no Pod"} },
	},
	{
		brake:  "replacement",
		name:   "the new workload is unhealthy",
		given:  replaced(none, crashing),
		reason: "Deployment default/new is healthy: 0 of 1",
		waits:  true,
		retry:  true,
	},
	{
		brake:  "replacement",
		name:   "the new workload cannot be read",
		given:  replaced(none, unreadable),
		reason: "connection refused",
		retry:  true,
	},
	{
		brake:  "replacement",
		name:   "both need a host port",
		given:  replaced(brakes.Details{HostUses: hostPort53}, brakes.Details{HostUses: hostPort53, Unready: "pending"}),
		reason: "shares host port 53/UDP",
		retry:  true,
	},
	{
		brake:  "replacement",
		name:   "both mount a claim for one node",
		given:  all(sharedClaim, func(s *scene) { s.Details[dataClaim[0]] = brakes.Details{SingleNode: true} }),
		reason: "shares PersistentVolumeClaim default/data",
		retry:  true,
	},
	{
		brake:  "replacement",
		name:   "both mount a claim for many nodes",
		given:  sharedClaim,
		reason: "is healthy",
		waits:  true,
		retry:  true,
	},
	{
		brake: "replacement",
		name:  "the new workload is healthy",
		given: replaced(brakes.Details{HostUses: hostPort53}, brakes.Details{HostUses: hostPort53}),
	},
	{
		brake: "replacement",
		name:  "the new workload has left too",
		given: all(replaced(none, crashing), func(s *scene) { delete(s.source, "web/new.yaml") }),
	},

	{brake: "mass", name: "just over the limit", given: leaving(51, 100), reason: "51 of the channel's 100 objects"},
	{brake: "mass", name: "at the limit", given: leaving(50, 100)},
	{brake: "mass", name: "eleven of a small channel", given: leaving(11, 12), reason: "11 of the channel's 12 objects"},
	{brake: "mass", name: "ten of a small channel", given: leaving(10, 12)},
	{
		brake: "mass",
		name:  "eleven, of which one is only released",
		given: all(leaving(11, 12), func(s *scene) { s.others[0].Decision = pruner.Releasable }),
	},
	{
		brake:  "mass",
		name:   "new objects have arrived since",
		given:  all(leaving(20, 100), func(s *scene) { s.State.Brakes.Baseline = 30 }),
		reason: "20 of the channel's 30 objects",
	},
	{brake: "mass", name: "far below a recent size", given: peak(200, 59*time.Minute), reason: "99 of the 200 objects"},
	{brake: "mass", name: "at the limit below a recent size", given: peak(198, time.Minute)},
	{brake: "mass", name: "far below the size of an hour ago", given: peak(200, time.Hour)},

	{
		brake:  "confirm",
		name:   "Prune=confirm",
		given:  annotated(syncOptions, "Replace=true,Prune=confirm"),
		reason: "Prune=confirm",
	},
	{brake: "confirm", name: "Delete=confirm", given: annotated(syncOptions, "Delete=confirm"), reason: "Delete=confirm"},
	{brake: "confirm", name: "another sync option", given: annotated(syncOptions, "Replace=true")},

	{
		brake:  "critical",
		name:   "a critical workload",
		given:  oldIs(manifest.Deployment, isCritical),
		reason: "priority system-cluster-critical",
	},
	{
		brake:  "critical",
		name:   "a workload that cannot be read",
		given:  oldIs(manifest.Deployment, unreadable),
		reason: "connection refused",
		retry:  true,
	},
	{
		brake:  "critical",
		name:   "one leaves its addon",
		given:  criticalLeaves("web/agent.yaml", pruner.Deletable),
		reason: "leaves with DaemonSet default/agent",
	},
	{
		brake:  "critical",
		name:   "one that a guard holds leaves its addon",
		given:  criticalLeaves("web/agent.yaml", pruner.Held),
		reason: "leaves with DaemonSet default/agent",
	},
	{brake: "critical", name: "one leaves another addon", given: criticalLeaves("dns/agent.yaml", pruner.Deletable)},
	{
		brake: "critical",
		name:  "another priority",
		given: oldIs(manifest.Deployment, brakes.Details{PriorityClass: "high"}),
	},
	{brake: "critical", name: "it has a healthy replacement", given: replaced(isCritical, isCritical)},
	{
		brake:  "critical",
		name:   "what has arrived is not critical",
		given:  replaced(isCritical, none),
		reason: "nothing replaces it",
	},

	{
		brake:  "address",
		name:   "a Service with one",
		given:  oldIs(manifest.Service, addressed),
		reason: "192.0.2.1",
		retry:  true,
	},
	{
		brake:  "address",
		name:   "a Service that cannot be read",
		given:  oldIs(manifest.Service, unreadable),
		reason: "connection refused",
		retry:  true,
	},
	{brake: "address", name: "a Service with none", given: oldIs(manifest.Service, none)},

	{
		brake:  "external",
		name:   "a HelmRelease with a finalizer",
		given:  all(oldIs(helmRelease, none), finalized),
		reason: "example.com/cleanup",
	},
	{
		brake:  "external",
		name:   "a managed resource with a finalizer",
		given:  all(oldIs(database, none), finalized),
		reason: "example.com/cleanup",
	},
	{brake: "external", name: "a HelmRelease with none", given: oldIs(helmRelease, none)},
	{brake: "external", name: "another kind with a finalizer", given: all(oldIs(widget, none), finalized)},
}

func TestEachBrakeHoldsItsCaseAndNoOther(t *testing.T) {
	for _, test := range brakeCases {
		t.Run(string(test.brake)+"/"+test.name, func(t *testing.T) {
			d := newScene(test.given).decide(t, brakes.Approvals{})
			hold, verdict := d.Braked["old"], d.Verdicts[0]
			want, decision := brakes.Hold{}, pruner.Deletable
			if test.reason != "" {
				want = brakes.Hold{Brake: test.brake, Reason: verdict.Reason, Waits: test.waits, Retry: test.retry}
				decision = pruner.Held
			}
			if hold != want || verdict.Decision != decision || !strings.Contains(hold.Reason, test.reason) {
				t.Errorf("got %s with %+v, want %s with %+v and the reason %q", verdict.Decision, hold, decision, want, test.reason)
			}
		})
	}
}

func TestAnOverrideLiftsOnlyItsOwnBrakes(t *testing.T) {
	for name, override := range map[string]struct {
		given func(*scene)
		lifts []brakes.Name
	}{
		"the flag": {
			given: func(s *scene) { s.AllowMassPrune = true },
			lifts: []brakes.Name{"empty-source", "new-source", "empty-file", "mass", "critical"},
		},
		"the annotation": {annotated(manifest.PruneAnnotation, manifest.PruneAllow), []brakes.Name{"address", "external"}},
	} {
		for _, test := range brakeCases {
			if test.reason == "" {
				continue
			}
			t.Run(name+"/"+string(test.brake)+"/"+test.name, func(t *testing.T) {
				want := test.brake
				if slices.Contains(override.lifts, test.brake) {
					want = ""
				}
				got := newScene(test.given, override.given).decide(t, brakes.Approvals{}).Braked["old"]
				if got.Brake != want {
					t.Errorf("got %+v, want the brake %q", got, want)
				}
			})
		}
	}
}

func TestAnApprovalLiftsEveryBrake(t *testing.T) {
	for _, test := range brakeCases {
		if test.reason == "" {
			continue
		}
		t.Run(string(test.brake)+"/"+test.name, func(t *testing.T) {
			s := newScene(test.given)
			approved := s.decide(t, brakes.Approvals{}).Held()
			got := s.decide(t, approved)
			if got.Verdicts[0].Decision != pruner.Deletable || got.Held().ID() != "" {
				t.Errorf("still held: %v", got.Braked)
			}
		})
	}
}

func TestAReleaseIsHeldOnlyForDoubtsAboutTheSource(t *testing.T) {
	for name, test := range map[string]struct {
		given func(*scene)
		want  pruner.Decision
	}{
		"confirm":      {annotated(syncOptions, "Prune=confirm"), pruner.Releasable},
		"critical":     {oldIs(manifest.Deployment, isCritical), pruner.Releasable},
		"address":      {oldIs(manifest.Service, addressed), pruner.Releasable},
		"external":     {all(oldIs(helmRelease, none), finalized), pruner.Releasable},
		"empty-source": {nothingDeclared, pruner.Held},
		"broken-addon": {brokenDNS, pruner.Held},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(test.given)
			s.old.Decision = pruner.Releasable
			got := s.decide(t, brakes.Approvals{}).Verdicts[0]
			if got.Decision != test.want {
				t.Errorf("got %s (%s), want %s", got.Decision, got.Reason, test.want)
			}
		})
	}
}

func TestAGuardsVerdictStands(t *testing.T) {
	for _, decision := range []pruner.Decision{pruner.Held, pruner.Kept, pruner.Terminating} {
		s := newScene(nothingDeclared)
		s.SourceErr = errUnreadable
		s.old.Decision, s.old.Reason = decision, "the guard's"
		got := s.decide(t, brakes.Approvals{Brakes: sets.New[types.UID]("old")})
		if v := got.Verdicts[0]; v.Decision != decision || v.Reason != "the guard's" || len(got.Braked)+len(got.Stopped) > 0 {
			t.Errorf("%s became %+v", decision, got)
		}
	}
}

func TestDecideLeavesItsInputAlone(t *testing.T) {
	s := newScene(nothingDeclared)
	judged := s.verdicts()
	brakes.Decide(s.facts(t), judged, brakes.Approvals{})
	if judged[0].Decision != pruner.Deletable {
		t.Errorf("the guards' verdict became %s", judged[0].Decision)
	}
}
