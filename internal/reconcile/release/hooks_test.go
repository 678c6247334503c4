package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// script notes the steps of a phase. The step with the name fails breaks down, and the hook with that name fails.
type script struct {
	steps []string
	fails string
}

func (s *script) note(step string) error {
	s.steps = append(s.steps, step)
	if step == s.fails {
		return errors.New("the request has failed")
	}
	return nil
}

func (s *script) runOne(_ context.Context, hook *plan.Object) (string, error) {
	if err := s.note("run " + hook.Name); err != nil || hook.Name != s.fails {
		return "", err
	}
	return "BackoffLimitExceeded", nil
}

func (s *script) save(_ context.Context, run record.Run) error {
	return s.note(strings.TrimSpace(fmt.Sprint("save ", run.Done, " ", run.Failure)))
}

func (s *script) cleanUp(_ context.Context, succeeded []*plan.Object, failed *plan.Object) error {
	if failed != nil {
		return s.note("clean " + names(succeeded) + " and " + failed.Name)
	}
	return s.note("clean " + names(succeeded))
}

func TestHooksRunInOrderAndNoJobRunsTwice(t *testing.T) {
	hooks := []*plan.Object{hook(t, "ServiceAccount", "sa", ""), hook(t, "Job", "a", ""), hook(t, "Job", "b", "")}
	for name, test := range map[string]struct {
		done      int
		fails     string
		steps     string
		stage     record.Stage
		stoppedAt string
	}{
		"all succeed": {steps: "run sa; run a; save 2; run b; save 3; clean sa,a,b", stage: record.Applying},
		"after a crash": {
			done: 2, steps: "run sa; run b; save 3; clean sa,a,b", stage: record.Applying,
		},
		"a Job fails": {
			fails: "a", steps: "run sa; run a; save 1 BackoffLimitExceeded; clean sa and a",
			stage: record.PreHooks, stoppedAt: "a",
		},
		"an apply fails": {fails: "run sa", steps: "run sa", stage: record.PreHooks, stoppedAt: "sa"},
		"the record cannot be saved, so nothing is deleted": {
			fails: "save 2", steps: "run sa; run a; save 2", stage: record.PreHooks, stoppedAt: "a",
		},
		"the clean-up fails": {
			done: 3, fails: "clean sa,a,b", steps: "run sa; clean sa,a,b", stage: record.PreHooks, stoppedAt: "b",
		},
	} {
		s := &script{fails: test.fails}
		phase := Phase{Run: record.Run{Count: 1, Stage: record.PreHooks, Done: test.done}, Hooks: hooks}
		run, stoppedAt, err := runPhase(t.Context(), phase, s)
		if got := strings.Join(s.steps, "; "); got != test.steps {
			t.Errorf("%s: the steps are %q, want %q", name, got, test.steps)
		}
		hasFailed := slices.Contains(s.steps, test.fails)
		if run.Stage != test.stage || stoppedAt.Name != test.stoppedAt || (err != nil) != hasFailed {
			t.Errorf("%s: ends with %+v at %q, and %v", name, run, stoppedAt.Name, err)
		}
	}
}

func TestDeletePoliciesFollowTheOutcomeOfEachHook(t *testing.T) {
	succeeded := []*plan.Object{
		hook(t, "Job", "default", ""),
		hook(t, "Job", "on-success", "hook-succeeded"),
		hook(t, "Job", "on-failure", "hook-failed"),
	}
	for policies, want := range map[string]string{
		"hook-failed":    "on-success,last stay default,on-failure",
		"hook-succeeded": "on-success stay default,on-failure,last",
	} {
		going, staying := byDeletePolicy(succeeded, hook(t, "Job", "last", policies))
		if got := names(going) + " stay " + names(staying); got != want {
			t.Errorf("with a failed hook that has %s: got %s, want %s", policies, got, want)
		}
	}
}

func TestAHookReplacesOnlyWhatIsItsToReplace(t *testing.T) {
	unchanged := func(*live.Object) {}
	foreign := func(annotations map[string]string) func(*live.Object) {
		return func(o *live.Object) { o.Labels, o.Annotations = nil, annotations }
	}
	ofHelm := foreign(map[string]string{"meta.helm.sh/release-name": "other"})
	ignored := func(o *live.Object) { o.Annotations[manifest.IgnoreMarkers[0].Key] = manifest.IgnoreMarkers[0].Value }
	for name, test := range map[string]struct {
		kind, policies string
		old            func(*live.Object)
		adopt          bool
		want           string
	}{
		"its last Job":                  {kind: "Job", old: unchanged, want: "replace"},
		"its last ConfigMap":            {kind: "ConfigMap", old: unchanged, want: "replace"},
		"a ConfigMap that is to stay":   {kind: "ConfigMap", policies: "hook-failed", old: unchanged, want: "reuse"},
		"somebody's ConfigMap":          {kind: "ConfigMap", old: foreign(nil), want: "reuse"},
		"somebody's Job":                {kind: "Job", old: foreign(nil), want: "somebody else's object"},
		"a Job that Helm has left":      {kind: "Job", old: foreign(map[string]string{"helm.sh/hook": "x"}), want: "replace"},
		"another release's ConfigMap":   {kind: "ConfigMap", old: ofHelm, want: "--adopt"},
		"the same, with --adopt":        {kind: "ConfigMap", old: ofHelm, adopt: true, want: "reuse"},
		"an object that is to be left":  {kind: "Job", old: ignored, want: "cannot run as a hook"},
		"an object that is terminating": {kind: "Job", old: func(o *live.Object) { o.Terminating = true }, want: "replace"},
	} {
		declared := hook(t, test.kind, "a", test.policies)
		old := liveCopy(declared)
		test.old(old)
		reusable, err := isReusable(declared, old, test.adopt)
		got := map[bool]string{true: "reuse", false: "replace"}[reusable]
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAJobIsCreatedWithoutItsTimeToLive(t *testing.T) {
	const text = `
apiVersion: batch/v1
kind: Job
metadata: {name: a}
spec: {ttlSecondsAfterFinished: 0, suspend: true}`
	parsed, err := manifest.Parse("a.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	job, err := withoutTTL(parsed[0])
	if err != nil {
		t.Fatal(err)
	}
	if _, found := ttlOf(parsed[0]); !found || fmt.Sprint(job.Unstructured().Object["spec"]) != "map[suspend:true]" {
		t.Errorf("the Job is %s, and its manifest %s", job.JSON(), parsed[0].JSON())
	}
}
