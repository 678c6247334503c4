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

// problem is a problem of the status, with the command that resolves it if there is such a command.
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

// missingPage is shown for a cluster, channel or addon that does not exist or cannot be read now.
type missingPage struct{ Title, Message string }

// find returns the cluster and the channel that a request names. If it returns false, it has already sent an error
// page.
func (s *server) find(w http.ResponseWriter, r *http.Request) (fleet.Cluster, fleet.Row, bool) {
	context := r.URL.Query().Get("context")
	cluster, row, found := s.readings.row(r.Context(), context, r.URL.Query().Get("channel"))
	switch {
	case !found:
		page := missingPage{context, "There is no such cluster or channel here: choose one from the fleet."}
		render(s, w, http.StatusNotFound, "missing.html", page)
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

// channelPage returns the problems and the history of one addon, or of all addons if addon is "".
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
		target := strings.ToLower(p.Object.GroupKind().String()) + "/" + p.Object.Name
		words := []string{"kubectl", "--context", row.Context, "annotate", "--overwrite", target, allow}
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
		page := missingPage{name, "This channel has no such addon, or no longer has it: choose one from the fleet."}
		render(s, w, http.StatusNotFound, "missing.html", page)
		return
	}
	page := addonPage{channelPage: s.channelPage(row, name), Addon: *addon, Graph: newGraph(row.Status, name)}

	ctx, stop := context.WithTimeout(r.Context(), objectsTimeout)
	defer stop()
	connection, _ := cluster.Connect() // Connect has already succeeded, or there would be no status.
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
