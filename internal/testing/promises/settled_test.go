package promises

import (
	"net/http"
	"testing"
)

func TestAWriteOfASettledSyncIsFound(t *testing.T) {
	const settled = "nothing has changed since"
	apply, record := applies(config, "{}"), records("")
	suspends := setsControl("channeld.io/suspend", `{"until":"2030-01-01T00:00:03Z"}`)
	cases{
		"no write":                  {[]step{syncs, apply, syncs}, ""},
		"an apply":                  {[]step{syncs, apply, syncs, apply}, settled},
		"the record":                {[]step{syncs, apply, syncs, record}, settled},
		"after a failed sync":       {[]step{syncs, exits(1), syncs, apply}, ""},
		"after a commit":            {[]step{syncs, exits(0), declares(config), syncs, apply}, ""},
		"after a hand edit":         {[]step{syncs, by(ByHand, "patch", secret), syncs, apply}, ""},
		"after a control":           {[]step{syncs, exits(0), retries, syncs, apply}, ""},
		"after a fault":             {[]step{syncs, syncs, disturbs, record}, ""},
		"the record after a status": {[]step{syncs, reports(job, "Complete"), syncs, record}, ""},
		"an apply after a status":   {[]step{syncs, reports(config, "Ready"), syncs, apply}, settled},
		"a controller's edit":       {[]step{syncs, by(ControlPlane, "update", config), syncs, apply}, ""},
		"a trial ends":              {[]step{syncs, oneOnTrial, syncs, oneIsGood}, ""},
		"a suspension ends":         {[]step{suspends, syncs, syncs, apply}, ""},
	}.check(t, SettledSyncIsIdle)
}

func TestAWriteThatADaemonRepeatsIsFound(t *testing.T) {
	const repeated = "has sent it 3 times"
	apply, edit := applies(config, "{}"), by(ByHand, "patch", config)
	refused := sends(Write{Verb: "patch", Object: config, Code: http.StatusForbidden})
	event := func(name string) step {
		body := `{"metadata":{"name":"` + name + `"},"reason":"Failed","message":"the same"}`
		return sends(Write{Verb: "create", Object: Object{Resource: "events"}, Code: http.StatusCreated, Body: body})
	}
	cases{
		"twice":               {[]step{runs, apply, apply}, ""},
		"again and again":     {[]step{runs, apply, apply, apply, apply}, repeated},
		"other contents":      {[]step{runs, apply, applies(config, "[1]"), applies(config, "[2]")}, ""},
		"a record that flaps": {[]step{runs, oneIsGood, twoIsGood, oneIsGood, twoIsGood, oneIsGood}, repeated},
		"the same Event":      {[]step{runs, event("a"), event("b"), event("c")}, repeated},
		"retries":             {[]step{runs, refused, refused, refused}, ""},
		"repairs":             {[]step{runs, apply, edit, apply, edit, apply}, ""},
		"commits":             {[]step{runs, apply, declares(), apply, declares(), apply}, ""},
		"signals":             {[]step{runs, apply, disturbs, apply, disturbs, apply}, ""},
		"restarts":            {[]step{runs, apply, runs, apply, runs, apply}, ""},
	}.check(t, DaemonRepeatsNoWrite)
}
