package promises

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// story builds a History. Each step happens one second after the step before it.
type story struct {
	now          time.Time
	writes       []Write
	commands     []*Command
	disturbances []time.Time
	source       Snapshot
}

type step func(*story)

var (
	secret    = Object{Resource: "secrets", Namespace: "n", Name: "tls"}
	config    = Object{Resource: "configmaps", Namespace: "n", Name: "config"}
	job       = Object{Group: "batch", Resource: "jobs", Namespace: "n", Name: "migrate"}
	theRecord = Object{Resource: "configmaps", Namespace: "n", Name: "channeld-test"}
)

// cases are stories by name, each with a part of the one violation that it has, or "" if it has none.
type cases map[string]struct {
	steps []step
	want  string
}

func (all cases) check(t *testing.T, rule Rule) {
	t.Helper()
	for name, test := range all {
		t.Run(name, func(t *testing.T) {
			history := tell(test.steps)
			got := Check(history)
			if test.want == "" && len(got) > 0 {
				t.Fatalf("got %v, want no violation", got)
			}
			if test.want != "" && (len(got) != 1 || !strings.Contains(got[0].Error(), test.want)) {
				t.Fatalf("got %v, want one violation with %q", got, test.want)
			}
			if others := Check(history, rule); len(others) > 0 {
				t.Fatalf("with the rule waived, got %v", others)
			}
		})
	}
}

func tell(steps []step) *History {
	s := &story{now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	declares()(s)
	for _, next := range append(steps, exits(0)) {
		s.now = s.now.Add(time.Second)
		next(s)
	}
	return NewHistory(s.writes, s.commands, s.disturbances)
}

// running returns nil if the last command has ended.
func (s *story) running() *Command {
	if len(s.commands) == 0 || !s.commands[len(s.commands)-1].Ended.IsZero() {
		return nil
	}
	return s.commands[len(s.commands)-1]
}

// starts ends the running command with success, and starts another.
func starts(verb Verb) step {
	return func(s *story) {
		exits(0)(s)
		s.now = s.now.Add(time.Millisecond)
		c := &Command{Verb: verb, Started: s.now}
		if verb == Sync || verb == Run {
			s.source.First = s.now
			c.Snapshots = []Snapshot{s.source}
		}
		s.commands = append(s.commands, c)
	}
}

func exits(code int) step {
	return func(s *story) {
		if c := s.running(); c != nil {
			c.Ended, c.Code = s.now, code
			if len(c.Snapshots) > 0 {
				c.Snapshots[len(c.Snapshots)-1].Last = s.now
			}
		}
	}
}

// declares changes the source. With no objects it also stands for a source that the rules cannot read.
func declares(objects ...Object) step {
	return func(s *story) {
		declared := map[Object]Declaration{}
		for _, object := range objects {
			declared[object] = Declaration{Addon: "app"}
		}
		s.source = Snapshot{First: s.now, Digest: s.now.String()}
		s.source.Declared = func() map[Object]Declaration { return declared }
		if c := s.running(); c != nil {
			c.Snapshots[len(c.Snapshots)-1].Last = s.now
			c.Snapshots = append(c.Snapshots, s.source)
		}
	}
}

func sends(w Write) step {
	return func(s *story) {
		w.At, w.Record = s.now, w.Object == theRecord
		s.writes = append(s.writes, w)
	}
}

func waits(s *story)    { s.now = s.now.Add(time.Minute) }
func disturbs(s *story) { s.disturbances = append(s.disturbances, s.now) }

func creates(o Object) step { return sends(Write{Verb: "patch", Object: o, Code: http.StatusCreated}) }
func deletes(o Object) step { return by(Channeld, "delete", o) }

func applies(o Object, body string) step {
	return sends(Write{Verb: "patch", Object: o, Code: http.StatusOK, Body: body})
}

func by(author Author, verb string, o Object) step {
	return sends(Write{Author: author, Verb: verb, Object: o, Code: http.StatusOK})
}

func reports(o Object, condition string) step {
	body := fmt.Sprintf(`{"status":{"conditions":[{"type":%q}]}}`, condition)
	return sends(Write{Author: ControlPlane, Verb: "update", Object: o, Status: true, Code: http.StatusOK, Body: body})
}

func runsHook(o Object, phase, policy string) step {
	const body = `{"metadata":{"annotations":{"channeld.io/hash":"create-only:hook:%s","helm.sh/hook-delete-policy":%q}}}`
	return sends(Write{Verb: "patch", Object: o, Code: http.StatusCreated, Body: fmt.Sprintf(body, phase, policy)})
}

func setsControl(key, value string) step {
	return applies(theRecord, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, value))
}

// records writes the record, with the given fields for the rollback of the addon app.
func records(rollback string) step {
	state := `{"addons":{"app":{"rollback":{` + rollback + `}}}}`
	const patch = `[{"op":"test","path":"/data/serial","value":"%d"},{"op":"add","path":"/data","value":{"state":%q}}]`
	return func(s *story) { applies(theRecord, fmt.Sprintf(patch, len(s.writes), state))(s) }
}

var (
	retries     = setsControl("retry.channeld.io/app", "now")
	oneOnTrial  = records(`"trial":{"content":"one"}`)
	oneIsGood   = records(`"good":[{"content":"one"}]`)
	twoOnTrial  = records(`"good":[{"content":"one"}],"trial":{"content":"two"}`)
	twoIsGood   = records(`"good":[{"content":"two"},{"content":"one"}]`)
	backAtOne   = records(`"good":[{"content":"one"}],"back":{"to":{"content":"one"}}`)
	syncs, runs = starts(Sync), starts(Run)
)
