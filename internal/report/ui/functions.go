package ui

import (
	"cmp"
	"fmt"
	"html/template"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/fleet"
)

// tone is the colour of a state, and a sign for readers who cannot tell colours apart.
type tone struct{ Class, Sign string }

var (
	good  = tone{"good", "✓"}
	busy  = tone{"busy", "◔"}
	bad   = tone{"bad", "✕"}
	quiet = tone{"quiet", "–"}
)

func toneOf(phase record.Phase) tone {
	switch {
	case phase == record.Ready || phase == record.Applied:
		return good
	case phase.IsBad():
		return bad
	case phase == record.Skipped || phase == record.Gone:
		return quiet
	}
	return busy
}

func toneOfProblem(action result.Action) tone {
	switch action {
	case result.Failed, result.Degraded, result.RolledBack:
		return bad
	case result.Notice, result.Kept:
		return quiet
	default:
		return busy
	}
}

// functions are the functions that the templates can call.
var functions = template.FuncMap{
	"tone":        toneOf,
	"problemTone": toneOfProblem,
	"short":       func(revision string) string { return fmt.Sprintf("%.12s", cmp.Or(revision, "none")) },
	// The age has no seconds, because a page that changes every second makes the reader lose their place.
	"age": func(t time.Time) string {
		switch {
		case t.IsZero():
			return "never"
		case time.Since(t) < time.Minute:
			return "just now"
		}
		return duration.ShortHumanDuration(time.Since(t)) + " ago"
	},
	"channelURL": func(row fleet.Row) string { return "/channel?" + queryOf(row).Encode() },
	"addonURL": func(row fleet.Row, addon string) string {
		query := queryOf(row)
		query.Set("name", addon)
		return "/addon?" + query.Encode()
	},
	"plus": func(a, b int) int { return a + b },
}

func queryOf(row fleet.Row) url.Values {
	return url.Values{"context": {row.Context}, "channel": {row.Channel}}
}
