package fetch

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// longestWait limits how long the headers of a reply can make channeld wait.
const longestWait = time.Hour

// Freshness says how old a reply from an HTTP cache is. It is zero for a reply that came straight from the origin
// server, or that can never change.
type Freshness struct {
	// generated is when the reply left the origin server, and expires is when caches stop serving it.
	generated, expires time.Time
}

var (
	sharedMaxAge = regexp.MustCompile(`\bs-maxage="?(\d+)`)
	maxAge       = regexp.MustCompile(`\bmax-age="?(\d+)`)
)

// FreshnessOf reads the Freshness of a reply from its headers.
func FreshnessOf(header http.Header, now time.Time) Freshness {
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
	// The cache has chosen a lifetime by itself, or it still serves the file after the lifetime has ended.
	if !expires.After(now) {
		expires = now.Add(longestWait)
	}
	return Freshness{generated, expires}
}

// RetryAfter returns the time that a reply's Retry-After header asks for, or zero if the reply has none.
func RetryAfter(header http.Header, now time.Time) time.Time {
	value := header.Get("Retry-After")
	if at, err := http.ParseTime(value); err == nil {
		return now.Add(min(at.Sub(now), longestWait))
	}
	if value == "0" || seconds(value) > 0 {
		return now.Add(min(seconds(value), longestWait))
	}
	return time.Time{}
}

func seconds(text string) time.Duration {
	count, _ := strconv.ParseUint(text, 10, 31) // a text that is not a number gives 0
	return time.Duration(count) * time.Second
}

// StaleUntil returns the time until which a cached file may be older than a change to another file, or zero if the
// file cannot be stale. seen is when that change was seen. first is the file's freshness at that time, and latest
// is its freshness at a second fetch.
func StaleUntil(first, latest Freshness, seen, now time.Time) time.Time {
	if latest.generated.IsZero() || !latest.generated.Before(seen) || !first.expires.After(now) {
		return time.Time{}
	}
	return first.expires
}
