package rollback

import (
	"testing"
	"time"

	"channeld.io/channeld/internal/record"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func TestContentIsGoodOrBadByWhatHasBeenSeenOfIt(t *testing.T) {
	// A health check every 10 s: h is healthy, ? unknown, D degraded, a digit unhealthy at that stage,
	// and _ no check at all.
	for checks, want := range map[string]string{
		"1hhhhh":     "good",
		"hhhh":       "",
		"hhh1hhh":    "",
		"hh??h":      "good",
		"hhhh??":     "",
		"11111":      "bad",
		"1111":       "",
		"111222333":  "",
		"hD":         "bad",
		"11h11h1":    "bad",
		"121212":     "bad",
		"11??????11": "",
		"1________1": "",
	} {
		r := &record.Rollback{After: 40 * time.Second, Trial: &record.Trial{}}
		var last verdict
		for i, sign := range checks {
			check := healthCheck{condition: unhealthy, cause: "x", stage: string(sign)}
			if condition, special := map[rune]condition{'h': healthy, '?': unknown, 'D': degraded}[sign]; special {
				check.condition = condition
			}
			if sign != '_' {
				last = judge(r, last.stopwatch, check, noon.Add(time.Duration(i)*10*time.Second))
				r.Trial = &record.Trial{HealthySince: last.healthySince}
			}
		}
		if last.good != (want == "good") || (last.bad != "") != (want == "bad") {
			t.Errorf("%s gives %+v, want %q", checks, last, want)
		}
	}
}
