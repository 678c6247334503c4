package reconcile

import (
	"testing"
	"time"

	"channeld.io/channeld/internal/record"
)

func TestAFullPassIsDueHourlyAndOnRequest(t *testing.T) {
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		last            time.Duration
		asked, answered string
		want            time.Duration
	}{
		"a recent one":                   {last: -time.Minute, want: 59 * time.Minute},
		"a request":                      {last: -time.Minute, asked: "2", answered: "1"},
		"a request that is answered":     {last: -time.Minute, asked: "1", answered: "1", want: 59 * time.Minute},
		"a clock that has been set back": {last: 24 * time.Hour},
	} {
		state := &record.State{FullPass: noon.Add(test.last), Resynced: test.answered}
		if got := nextFullPass(state, test.asked, noon).Sub(noon); got != test.want {
			t.Errorf("%s: due in %s, want %s", name, got, test.want)
		}
	}
}
