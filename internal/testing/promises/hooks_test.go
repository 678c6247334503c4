package promises

import "testing"

func TestAHookThatRunsTwiceForOnePhaseIsFound(t *testing.T) {
	const twice = "already created for this phase"
	const policy = "hook-succeeded,hook-failed"
	run, helper := runsHook(job, "one", policy), runsHook(config, "one", policy)
	with := func(steps ...step) []step { return append([]step{declares(job, config), runs}, steps...) }
	cases{
		"two phases":                {with(run, deletes(job), runsHook(job, "two", policy)), ""},
		"one phase":                 {with(run, deletes(job), run), twice},
		"after the Job has expired": {with(run, by(ControlPlane, "delete", job), run), twice},
		"after a crash":             {with(run, deletes(job), exits(-1), runs, run), twice},
		"after an unrelated commit": {with(run, deletes(job), declares(job, secret), run), twice},
		"after a delete by hand":    {with(run, by(ByHand, "delete", job), run), ""},
		"after its failure":         {with(run, reports(job, "Failed"), deletes(job), retries, run), ""},
		"after an uninstall":        {with(run, starts(Uninstall), deletes(job), runs, run), ""},
		"after the chart had left":  {with(run, declares(), deletes(job), declares(job), run), ""},

		"a helper":                    {with(helper, deletes(config), helper), twice},
		"a helper after a failed Job": {with(helper, reports(job, "Failed"), deletes(config), helper), ""},
		"a helper after a fault":      {with(helper, deletes(config), disturbs, helper), ""},
	}.check(t, RunsHooksOnce)
}
