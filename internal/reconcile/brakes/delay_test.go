package brakes_test

import (
	"testing"
	"time"

	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/pkg/pruner"
)

func TestTheDelayStartsAgainWhileTheSourceMayBeChanging(t *testing.T) {
	edited, later := noon.Add(3*time.Second), noon.Add(5*time.Second)
	asBefore := all()
	otherChange := file("dns/b.yaml", configMap("b"))
	oneIsBack := all(leaving(1, 100), file("web/old.yaml", configMap("c0")))
	for name, test := range map[string]struct {
		first, second func(*scene)
		edited, want  time.Time
	}{
		"nothing changes":          {asBefore, asBefore, time.Time{}, noon},
		"an unrelated commit":      {asBefore, otherChange, time.Time{}, noon},
		"an edit in place":         {asBefore, otherChange, edited, edited},
		"an edit before the delay": {asBefore, asBefore, noon.Add(-time.Second), noon},
		"another object leaves":    {asBefore, leaving(2, 100), time.Time{}, noon},
		"a kept object leaves": {
			first:  asBefore,
			second: all(leaving(2, 100), func(s *scene) { s.others[0].Decision = pruner.Kept }),
			edited: time.Time{},
			want:   noon,
		},
		"another object is deleted":      {leaving(2, 100), asBefore, time.Time{}, noon},
		"another object is back":         {leaving(2, 100), oneIsBack, time.Time{}, later},
		"a guard lets go":                {func(s *scene) { s.old.Decision = pruner.Held }, asBefore, time.Time{}, noon},
		"an empty source fills":          {nothingDeclared, asBefore, time.Time{}, later},
		"a broken addon is mended":       {brokenDNS, asBefore, time.Time{}, later},
		"a broken source changes":        {brokenDNS, all(brokenDNS, file("web/b.yaml", configMap("b"))), time.Time{}, later},
		"a broken source stays as it is": {brokenDNS, brokenDNS, time.Time{}, noon},
		"the source can be read again":   {func(s *scene) { s.SourceErr = errUnreadable }, asBefore, time.Time{}, later},
	} {
		t.Run(name, func(t *testing.T) {
			first, second := newScene(test.first), newScene(test.second)
			second.Now = later
			delay := brakes.Delay{}.Next(first.facts(t), first.verdicts(), time.Time{})
			delay = delay.Next(second.facts(t), second.verdicts(), test.edited)
			if since := delay.Missing["old"].Since; !since.Equal(test.want) {
				t.Errorf("counts from %s, want %s", since, test.want)
			}
		})
	}
}

func TestEachLeftoverHasItsOwnDelay(t *testing.T) {
	first, second := newScene(), newScene(leaving(2, 100))
	second.Now = noon.Add(time.Minute)
	delay := brakes.Delay{}.Next(first.facts(t), first.verdicts(), time.Time{})
	delay = delay.Next(second.facts(t), second.verdicts(), time.Time{})
	if !delay.Missing["old"].Since.Equal(noon) || !delay.Missing["c0"].Since.Equal(second.Now) {
		t.Errorf("got %v", delay.Missing)
	}
}
