package ui

import (
	"context"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/printable"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/report/fleet"
	"channeld.io/channeld/internal/report/status"
	"channeld.io/channeld/pkg/manifest"
)

// objectsTimeout is how long an addon's page waits for its objects.
const objectsTimeout = 5 * time.Second

// channelPage is one channel of one cluster.
type channelPage struct {
	fleet.Row
	Problems []problem
	History  []record.Revision
}

// problem is one with the command that ends it, if there is one.
type problem struct {
	status.Problem
	Command string
}

type addonPage struct {
	channelPage
	Addon   status.Addon
	Objects []*live.Object
	// Unread says which kinds could not be listed.
	Unread []string
	Graph  *graph
}

// missingPage is for an address that leads nowhere just now.
type missingPage struct{ Title, Message string }

// find answers by itself if it returns false.
func (s *server) find(w http.ResponseWriter, r *http.Request) (fleet.Cluster, fleet.Row, bool) {
	context := r.URL.Query().Get("context")
	cluster, row, found := s.readings.row(r.Context(), context, r.URL.Query().Get("channel"))
	switch {
	case !found:
		render(s, w, http.StatusNotFound, "missing.html", missingPage{context, "There is no such cluster or channel here: choose one from the fleet."})
	case row.Status == nil:
		render(s, w, http.StatusOK, "missing.html", missingPage{context + ": " + string(row.Trouble), row.Message})
	}
	return cluster, row, found && row.Status != nil
}

func (s *server) channel(w http.ResponseWriter, r *http.Request) {
	if _, row, found := s.find(w, r); found {
		render(s, w, http.StatusOK, "channel.html", s.channelPage(row, ""))
	}
}

// channelPage has what concerns one addon, or with "" all.
func (s *server) channelPage(row fleet.Row, addon string) channelPage {
	page := channelPage{Row: row, History: row.History(addon)}
	for _, p := range row.Problems {
		if addon == "" || p.Addon == "" || p.Addon == addon {
			page.Problems = append(page.Problems, problem{p, s.remedy(row, p)})
		}
	}
	return page
}

func (s *server) remedy(row fleet.Row, p status.Problem) string {
	const allow = manifest.PruneAnnotation + "=" + manifest.PruneAllow
	switch {
	case p.Type == result.RolledBack:
		return s.commands.Channeld(row.Context, row.Channel, "retry "+manifest.LabelValue(p.Addon))
	case p.Type != result.Held:
	case p.Brake != "" && row.Hold != "":
		return s.commands.Channeld(row.Context, row.Channel, "prune approve "+row.Hold)
	case strings.Contains(p.Message, allow):
		words := []string{"kubectl", "--context", row.Context, "annotate", "--overwrite", strings.ToLower(p.Object.GroupKind().String()) + "/" + p.Object.Name, allow}
		if p.Object.Namespace != "" {
			words = append(words, "-n", p.Object.Namespace)
		}
		if s.commands.Kubeconfig != "" {
			words = append(words, "--kubeconfig", s.commands.Kubeconfig)
		}
		return printable.Command(words...)
	}
	return ""
}

func (s *server) addon(w http.ResponseWriter, r *http.Request) {
	cluster, row, found := s.find(w, r)
	if !found {
		return
	}
	name := r.URL.Query().Get("name")
	addon := row.Addon(name)
	if addon == nil {
		render(s, w, http.StatusNotFound, "missing.html", missingPage{name, "This channel has no such addon, or no longer has it: choose one from the fleet."})
		return
	}
	page := addonPage{channelPage: s.channelPage(row, name), Addon: *addon, Graph: newGraph(row.Status, name)}

	ctx, stop := context.WithTimeout(r.Context(), objectsTimeout)
	defer stop()
	connection, _ := cluster.Connect() // it has been read
	objects, errs := row.Objects(ctx, connection, name)
	unread := sets.New[string]()
	for _, err := range errs {
		if kind, _, _ := strings.Cut(err.Error(), ":"); apierrors.IsForbidden(err) {
			unread.Insert("You lack the right for " + kind + ", so those are not shown.")
		} else {
			unread.Insert("Some objects are not shown: " + err.Error())
		}
	}
	page.Objects, page.Unread = objects, sets.List(unread)
	render(s, w, http.StatusOK, "addon.html", page)
}
