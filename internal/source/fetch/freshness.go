package fetch

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Freshness says how old a response from a cache is. It is zero for one that came
// straight from its server, or that can never change.
type Freshness struct {
	// generated is when it left its server, and expires when caches stop serving it.
	generated, expires time.Time
}

var (
	sharedMaxAge = regexp.MustCompile(`\bs-maxage="?(\d+)`)
	maxAge       = regexp.MustCompile(`\bmax-age="?(\d+)`)
)

func freshnessOf(header http.Header, now time.Time) Freshness {
	control := strings.ToLower(strings.Join(header.Values("Cache-Control"), ","))
	age := seconds(header.Get("Age"))
	if age == 0 || strings.Contains(control, "immutable") {
		return Freshness{}
	}
	generated := now.Add(-age)
	expires, _ := http.ParseTime(header.Get("Expires")) // zero if there is none
	for _, directive := range []*regexp.Regexp{sharedMaxAge, maxAge} {
		if match := directive.FindStringSubmatch(control); match != nil {
			expires = generated.Add(seconds(match[1]))
			break
		}
	}
	// The cache has chosen a lifetime by itself, or serves the file past its own.
	if !expires.After(now) {
		expires = now.Add(longestWait)
	}
	return Freshness{generated, expires}
}

func seconds(text string) time.Duration {
	count, _ := strconv.ParseUint(text, 10, 31) // what is no number counts as none
	return time.Duration(count) * time.Second
}

// StaleUntil returns how long a file may lag behind a change to another that was
// seen at a time, or zero if it cannot. first is the file's freshness when the
// change was seen, and latest that of a second look.
func StaleUntil(first, latest Freshness, seen, now time.Time) time.Time {
	if latest.generated.IsZero() || !latest.generated.Before(seen) || !first.expires.After(now) {
		return time.Time{}
	}
	return first.expires
}
