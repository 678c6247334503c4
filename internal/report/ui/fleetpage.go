package ui

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/fleet"
	"channeld.io/channeld/internal/report/status"
)

// fleetPage is the grid of clusters and addons that match the filter.
type fleetPage struct {
	Filter filter
	Rows   []fleet.Row
	Addons []string
	// These fields count all clusters, also the clusters that the filter hides.
	Clusters, Troubled, Behind int
}

// filter is the query of the page's address.
type filter struct {
	// Text has words, each a part of the name of a cluster, a channel or an addon.
	Text string
	// OnlyTrouble hides what is ready and up to date.
	OnlyTrouble bool
}

func (s *server) fleet(w http.ResponseWriter, r *http.Request) {
	chosen := filter{Text: r.URL.Query().Get("q"), OnlyTrouble: r.URL.Query().Get("show") == "trouble"}
	render(s, w, http.StatusOK, "fleet.html", newFleetPage(s.readings.fleet(r.Context()), chosen))
}

func newFleetPage(f fleet.Fleet, chosen filter) fleetPage {
	page := fleetPage{Filter: chosen, Rows: slices.Clone(f.Rows), Addons: f.Addons()}
	all, troubled, behind := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, row := range f.Rows {
		all.Insert(row.Context)
		if needsAttention(row) {
			troubled.Insert(row.Context)
		}
		if row.Behind != "" {
			behind.Insert(row.Context)
		}
	}
	page.Clusters, page.Troubled, page.Behind = all.Len(), troubled.Len(), behind.Len()

	for word := range strings.FieldsSeq(strings.ToLower(chosen.Text)) {
		lacksWord := func(name string) bool { return !strings.Contains(strings.ToLower(name), word) }
		rows := slices.DeleteFunc(slices.Clone(page.Rows), func(row fleet.Row) bool {
			return lacksWord(row.Context + " " + cmp.Or(row.Status, &status.Status{}).Channel)
		})
		addons := slices.DeleteFunc(slices.Clone(page.Addons), lacksWord)
		if len(rows) > 0 || len(addons) == 0 {
			page.Rows = rows
		} else {
			page.Addons = addons
		}
	}
	if chosen.OnlyTrouble {
		page.Rows = slices.DeleteFunc(page.Rows, func(row fleet.Row) bool { return !needsAttention(row) && row.Behind == "" })
	}
	page.Addons = slices.DeleteFunc(page.Addons, func(name string) bool {
		return !slices.ContainsFunc(page.Rows, func(row fleet.Row) bool {
			addon := row.Addon(name)
			return addon != nil && (!chosen.OnlyTrouble || !isSettled(*addon))
		})
	})
	return page
}

func isSettled(addon status.Addon) bool {
	return toneOf(addon.State) == good && addon.Held == 0 || addon.State == record.Skipped
}

func needsAttention(row fleet.Row) bool {
	if row.Status == nil {
		return row.Trouble != fleet.Asking
	}
	isUnsettled := func(addon status.Addon) bool { return !isSettled(addon) }
	return len(row.Urgent()) > 0 || slices.ContainsFunc(row.Addons, isUnsettled)
}
