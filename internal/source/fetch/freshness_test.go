package fetch

import (
	"net/http"
	"testing"
	"time"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func TestACachedFileMayBeStaleForTheRestOfItsLifetime(t *testing.T) {
	for name, test := range map[string]struct {
		header http.Header
		want   time.Duration
	}{
		"max-age": {http.Header{"Age": {"120"}, "Cache-Control": {"public, Max-Age=300"}}, 3 * time.Minute},
		"s-maxage comes first": {
			http.Header{"Age": {"120"}, "Cache-Control": {"max-age=300", `s-maxage="600"`}}, 8 * time.Minute,
		},
		"Expires": {
			http.Header{"Age": {"120"}, "Expires": {noon.Add(time.Minute).Format(http.TimeFormat)}}, time.Minute,
		},
		"no lifetime":           {http.Header{"Age": {"120"}}, time.Hour},
		"no age":                {http.Header{"Cache-Control": {"max-age=300"}}, 0},
		"an age that is broken": {http.Header{"Age": {"-1"}, "Cache-Control": {"max-age=300"}}, 0},
	} {
		var want time.Time
		if test.want > 0 {
			want = noon.Add(test.want)
		}
		first := FreshnessOf(test.header, noon)
		if got := StaleUntil(first, first, noon, noon); !got.Equal(want) {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestACopyThatLeftItsServerAfterTheChangeIsNotStale(t *testing.T) {
	aged := func(age string, now time.Time) Freshness {
		return FreshnessOf(http.Header{"Age": {age}, "Cache-Control": {"max-age=300"}}, now)
	}
	later := noon.Add(time.Minute)
	for age, stale := range map[string]bool{"60": false, "61": true} {
		if got := StaleUntil(aged("120", noon), aged(age, later), noon, later); got.IsZero() == stale {
			t.Errorf("a minute later, an age of %s gives %s", age, got)
		}
	}
}
