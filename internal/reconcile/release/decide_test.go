package release

import (
	"strings"
	"testing"
	"time"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// newSituation is an upgrade that changes a Secret, and has a pre-upgrade hook and saved generated values.
func newSituation(t *testing.T) situation {
	t.Helper()
	values, secret, job := object(t, "Secret", "values"), object(t, "Secret", "main"), hook(t, "Job", "migrate", "")
	release := &plan.Release{Content: "new", Hooks: []*plan.Object{job}}
	release.Key, release.IsUpgrade, release.GeneratedSecretName = key, true, values.Name
	installed := record.Release{Upgraded: true, Run: record.Run{Count: 1, Content: "old", Stage: record.Finished}}
	return situation{
		release: release,
		made: plan.Plan{Label: "db", Steps: []plan.Step{
			{Object: values, Live: liveCopy(values)},
			{Object: secret, Live: liveCopy(secret), Intent: plan.Update},
			{Object: job},
		}},
		in: &plan.Input{
			Label:   "db",
			Desired: &plan.Desired{Addons: map[string]*plan.Addon{"db": {Addon: &channel.Addon{Label: "db"}}}},
			State:   &record.State{Releases: map[manifest.ReleaseKey]record.Release{key: installed}},
			Live:    func(manifest.ID) *live.Object { return nil },
			Peer:    func(string) plan.Peer { return plan.UnknownPeer },
		},
	}
}

func TestAReleasesChangesWaitForItsValuesAndItsHooks(t *testing.T) {
	begun := record.Run{Count: 2, Content: "new", Stage: record.PreHooks}
	recorded := func(run record.Run) func(*situation) {
		return func(s *situation) { s.in.State.Releases[key] = record.Release{Upgraded: true, Run: run} }
	}
	failed := begun
	failed.Failure = "BackoffLimitExceeded"
	valuesAreNew := func(s *situation) { s.made.Steps[0].Intent, s.made.Steps[0].Live = plan.Create, nil }
	valuesAreLost := func(s *situation) { valuesAreNew(s); clear(s.in.State.Releases) }
	for name, test := range map[string]struct {
		given func(*situation)
		// reason is why the Secret waits. It is empty if the Secret is applied.
		reason           string
		blocker          plan.Blocker
		begins, hooksRun bool
	}{
		"a change": {
			given:  func(*situation) {},
			reason: "the pre-upgrade hook Job shop/migrate", blocker: plan.NeedsDependency, begins: true, hooksRun: true,
		},
		"a run that has begun": {
			given: recorded(begun), reason: "the pre-upgrade hook", blocker: plan.NeedsDependency, hooksRun: true,
		},
		"hooks that have succeeded": {given: recorded(begun.At(record.Applying))},
		"a hook that has failed":    {given: recorded(failed), reason: "the pre-upgrade hook", blocker: plan.NeedsPerson},
		"a failed hook that is being cleaned up": {
			given:  func(s *situation) { recorded(failed)(s); s.running = true },
			reason: "the pre-upgrade hook", blocker: plan.NeedsDependency,
		},
		"a request that has failed": {
			given: func(s *situation) {
				recorded(begun)(s)
				s.progress = progress{phase: phaseOf(s.release, begun).ID(), failure: &plan.Failure{Blocker: plan.NeedsRetry}}
			},
			reason: "the pre-upgrade hook", blocker: plan.NeedsRetry, hooksRun: true,
		},
		"a dependency": {
			given:  func(s *situation) { s.in.Addon().DependsOn = []string{"dns"} },
			reason: "the pre-upgrade hook", blocker: plan.NeedsDependency, begins: true,
		},
		"values that are not saved": {
			given: valuesAreNew, reason: "are saved in Secret shop/values", blocker: plan.NeedsDependency, begins: true,
		},
		"values that are lost": {given: valuesAreLost, reason: "waits for Secret shop/values", blocker: plan.NeedsPerson},
		"lost values, and leave to generate others": {
			given:  func(s *situation) { valuesAreLost(s); s.regenerated = true },
			reason: "are saved in", blocker: plan.NeedsDependency, begins: true,
		},
		"an object of another owner": {
			given:  func(s *situation) { s.made.Steps[0].Contested = true },
			reason: "which has another owner", blocker: plan.NeedsPerson,
		},
	} {
		s := newSituation(t)
		test.given(&s)
		decision, secret := s.decide(), s.made.Steps[1]
		if !strings.Contains(secret.Reason, test.reason) || secret.Blocker != test.blocker {
			t.Errorf("%s: the Secret has blocker %d, and %q", name, secret.Blocker, secret.Reason)
		}
		if decision.Begins != test.begins || (len(decision.Due.Hooks) > 0) != test.hooksRun {
			t.Errorf("%s: the decision is %+v", name, decision)
		}
	}
}

func TestACertificateIsAnnouncedAtTwoThirdsOfItsLife(t *testing.T) {
	issued := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	release := &plan.Release{}
	expires := issued.AddDate(0, 0, 30)
	release.Certificates = []spec.Certificate{{Template: "tls.yaml", NotBefore: issued, NotAfter: expires}}
	for day, want := range map[int]int{19: 0, 20: 1} {
		if got := Findings("db", []Decision{{Release: release}}, issued.AddDate(0, 0, day)).Outcomes; len(got) != want {
			t.Errorf("on day %d, got %v", day, got)
		}
	}
}
