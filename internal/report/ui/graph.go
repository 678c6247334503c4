package ui

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/report/status"
)

// The sizes of a drawing, in pixels.
const (
	nodeWidth, nodeHeight = 170, 48
	columnGap, rowGap     = 44, 14
	longestLabel          = 20
)

// graph is a diagram of an addon, the addons that it depends on, and the addons that depend on it.
type graph struct {
	Width, Height int
	Nodes         []node
	Edges         []edge
}

type node struct {
	status.Addon
	Label   string
	X, Y    int
	Current bool
}

// edge leads from an addon to an addon that depends on it.
type edge struct{ X1, Y1, X2, Y2 int }

func (e edge) Path() string {
	middle := (e.X1 + e.X2) / 2
	return fmt.Sprintf("M%d %d C%d %d %d %d %d %d", e.X1, e.Y1, middle, e.Y1, middle, e.Y2, e.X2, e.Y2)
}

// newGraph returns nil for an addon that has no dependencies and no dependents.
func newGraph(s *status.Status, name string) *graph {
	needs, neededBy := map[string][]string{}, map[string][]string{}
	for _, addon := range s.Addons {
		for _, other := range addon.DependsOn {
			if s.Addon(other) != nil {
				needs[addon.Name], neededBy[other] = append(needs[addon.Name], other), append(neededBy[other], addon.Name)
			}
		}
	}
	shown := reachable(name, needs).Union(reachable(name, neededBy))
	if shown.Len() == 1 {
		return nil
	}

	g, columns, filled := &graph{}, columnsOf(shown, needs), map[int]int{}
	placed := map[string]node{}
	for _, addon := range sets.List(shown) {
		column := columns[addon]
		n := node{Addon: *s.Addon(addon), Label: addon, Current: addon == name}
		n.X, n.Y = 2+column*(nodeWidth+columnGap), 2+filled[column]*(nodeHeight+rowGap)
		if letters := []rune(addon); len(letters) > longestLabel {
			n.Label = string(letters[:longestLabel-1]) + "…"
		}
		filled[column]++
		placed[addon], g.Nodes = n, append(g.Nodes, n)
		g.Width, g.Height = max(g.Width, n.X+nodeWidth+2), max(g.Height, n.Y+nodeHeight+2)
	}
	for _, to := range g.Nodes {
		for _, other := range needs[to.Name] {
			if from, isShown := placed[other]; isShown {
				g.Edges = append(g.Edges, edge{from.X + nodeWidth, from.Y + nodeHeight/2, to.X - 2, to.Y + nodeHeight/2})
			}
		}
	}
	return g
}

func reachable(from string, next map[string][]string) sets.Set[string] {
	found := sets.New[string]()
	for pending := []string{from}; len(pending) > 0; pending = pending[1:] {
		if !found.Has(pending[0]) {
			found.Insert(pending[0])
			pending = append(pending, next[pending[0]]...)
		}
	}
	return found
}

// columnsOf puts each addon to the right of all addons that it depends on.
func columnsOf(shown sets.Set[string], needs map[string][]string) map[string]int {
	columns := map[string]int{}
	var place func(name string) int
	place = func(name string) int {
		if _, begun := columns[name]; !begun {
			columns[name] = 0 // This also ends a cycle, which a record may have for a moment.
			for _, other := range needs[name] {
				if shown.Has(other) {
					columns[name] = max(columns[name], place(other)+1)
				}
			}
		}
		return columns[name]
	}
	for _, name := range sets.List(shown) {
		place(name)
	}
	return columns
}
