package promises

import (
	"net/http"
	"testing"
)

func TestADeleteOfADeclaredObjectIsFound(t *testing.T) {
	const declared, madeAgain, needed = "the source declares", "created the object again", "is rolled back to"
	cases{
		"a prune":              {[]step{declares(config), syncs, creates(config), declares(), waits, deletes(config)}, ""},
		"a declared object":    {[]step{declares(config), syncs, deletes(config)}, declared},
		"by somebody else":     {[]step{declares(config), syncs, by(ByHand, "delete", config), creates(config)}, ""},
		"after an edit":        {[]step{declares(config), runs, declares(config, job), deletes(config)}, declared},
		"it has just returned": {[]step{runs, waits, declares(config), deletes(config), creates(config)}, ""},
		"it returned long ago": {[]step{runs, declares(config), waits, deletes(config)}, declared},
		"it returns later":     {[]step{runs, waits, deletes(config), declares(config), creates(config)}, ""},

		"an unreadable source":    {[]step{syncs, deletes(config), creates(config)}, madeAgain},
		"the next sync brings it": {[]step{syncs, deletes(config), exits(1), syncs, creates(config)}, madeAgain},
		"a person brings it":      {[]step{runs, deletes(config), by(ByHand, "patch", secret), creates(config)}, ""},

		"it is needed by the rollback that follows": {[]step{
			declares(secret), runs, oneOnTrial, oneIsGood, declares(), waits, twoOnTrial, deletes(secret), backAtOne,
		}, needed},
		"it is needed by the rollback in force": {[]step{
			declares(secret), runs, oneOnTrial, oneIsGood, declares(), waits, twoOnTrial, backAtOne, deletes(secret),
		}, needed},
		"a rollback takes it back": {[]step{
			runs, oneOnTrial, oneIsGood, declares(config), twoOnTrial, creates(config), waits, backAtOne, deletes(config),
		}, ""},
		"a person rolls back after the prune": {[]step{
			declares(config), runs, oneOnTrial, oneIsGood, declares(), waits, twoOnTrial, twoIsGood, deletes(config),
			setsControl("rollback.channeld.io/app", "now"), backAtOne, creates(config),
		}, ""},
	}.check(t, KeepsDeclaredObjects)
}

func TestADeclaredObjectMayBeDeletedOnlyForAKnownReason(t *testing.T) {
	const declared = "the source declares"
	refused := sends(Write{Verb: "patch", Object: job, Code: http.StatusUnprocessableEntity})
	tried := func(code int) step { return sends(Write{Verb: "create", Object: job, DryRun: true, Code: code}) }
	passed, failed := tried(http.StatusConflict), reports(job, "Failed")
	previewed := sends(Write{Verb: "patch", Object: job, DryRun: true, Code: http.StatusOK})
	unnamed := Object{Group: job.Group, Resource: job.Resource, Namespace: job.Namespace}
	probed := sends(Write{Verb: "create", Object: unnamed, DryRun: true, Code: http.StatusCreated})
	hook := func(policy string) step { return runsHook(job, "one", policy) }
	with := func(steps ...step) []step { return append([]step{declares(job), runs}, append(steps, waits)...) }
	cases{
		"uninstall": {with(creates(job), starts(Uninstall), deletes(job), syncs, creates(job)), ""},

		"a recreate":              {with(refused, passed, deletes(job), creates(job)), ""},
		"with no dry run":         {with(refused, deletes(job), creates(job)), declared},
		"with no refusal":         {with(passed, deletes(job), creates(job)), declared},
		"with a refused dry run":  {with(refused, tried(http.StatusUnprocessableEntity), deletes(job)), declared},
		"a field that would stay": {with(previewed, probed, passed, deletes(job), creates(job)), ""},
		"with only dry runs":      {with(previewed, passed, deletes(job), creates(job)), declared},
		"a second recreate":       {with(refused, passed, deletes(job), creates(job), deletes(job)), declared},

		"a retry of a failed Job":  {with(creates(job), failed, retries, deletes(job), creates(job)), ""},
		"a failed Job, no retry":   {with(creates(job), failed, deletes(job)), declared},
		"a retry of a healthy Job": {with(creates(job), reports(job, "Complete"), retries, deletes(job)), declared},

		"a hook that has succeeded":     {with(hook("hook-succeeded"), deletes(job)), ""},
		"a hook that has failed":        {with(hook("hook-failed"), failed, deletes(job)), ""},
		"a failed hook that is to stay": {with(hook("hook-succeeded"), failed, deletes(job)), declared},
		"a hook with no policy":         {with(hook(""), deletes(job)), declared},
		"a hook before its next run":    {with(hook(""), deletes(job), runsHook(job, "two", "")), ""},
		"and channeld is killed":        {with(hook(""), deletes(job), exits(-1)), ""},
	}.check(t, KeepsDeclaredObjects)
}
