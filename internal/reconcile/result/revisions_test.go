package result

import (
	"fmt"
	"testing"
	"time"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

func TestTheHistoryHasWhatChangedAndHowItEndedAndIsBounded(t *testing.T) {
	changed := []Outcome{{Action: Updated, Object: manifest.NewID(manifest.Namespace, "", "a")}}
	var history []record.Revision
	note := func(revision string, happened ...Happened) {
		history = NextHistory(history, revision, happened, time.Time{})
	}
	note("1", Happened{Name: "dns", Content: "a", Changes: changed, State: record.Progressing})
	note("2", Happened{Name: "dns", Content: "a", State: record.Degraded, Cause: "crashes"})
	note("3",
		Happened{Name: "dns", Content: "a", State: record.Suspended},
		Happened{Name: "cni", Content: BrokenContent, News: true, State: record.Failed, Cause: "typo"})
	note("4", Happened{Name: "cni", Content: "b", Changes: changed, State: record.Progressing})
	note("5",
		Happened{Name: "cni", Content: "c", News: true, State: record.Failed},
		Happened{Name: "cni", Content: "b", Earlier: true, State: record.RolledBack})
	note("6", Happened{Name: "cni", Content: "reverted", State: record.Ready})
	got := ""
	for _, revision := range history {
		for _, addon := range revision.Addons {
			got += fmt.Sprintf("%s %s %s %s (%s); ", revision.ID, addon.Name, addon.State, addon.Cause, addon.Summary())
		}
	}
	const want = "5 cni Failed  (none); " +
		"4 cni RolledBack  (1 updated: Namespace a); " +
		"3 cni Failed typo (none); " +
		"1 dns Degraded crashes (1 updated: Namespace a); "
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}

	for revision := range 30 {
		id := fmt.Sprint(revision)
		for addon := range 30 {
			note(id, Happened{Name: fmt.Sprint(addon), Content: id, News: true, Changes: changed, State: record.Ready})
		}
		note(id, Happened{Name: "last", Content: id, News: true, Changes: changed, State: record.Degraded})
	}
	latest := history[0]
	if len(history) != record.MaxRevisions || len(latest.Addons)+latest.Omitted != 31 || latest.Addons[0].Name != "last" {
		t.Errorf("there are %d revisions, and the latest is %+v", len(history), latest)
	}
}
