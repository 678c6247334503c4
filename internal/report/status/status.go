// Package status reports the state of a channel. It reads only the cluster, and needs no source.
package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// Status is the documented shape of `status -o json`. Fields may be added to it,
// and never removed or given another meaning.
type Status struct {
	Channel  string `json:"channel"`
	Source   string `json:"source"`
	Revision string `json:"revision"`
	// Daemon is the holder of the Lease, or "" if no daemon is alive.
	Daemon       string    `json:"daemon"`
	LastFullPass time.Time `json:"lastFullPass,omitzero"`
	// Controls describes each control that is in force.
	Controls        []string  `json:"controls"`
	Hold            string    `json:"hold"`
	Addons          []Addon   `json:"addons"`
	Problems        []Problem `json:"problems"`
	OmittedProblems int       `json:"omittedProblems"`

	state *record.State
	// retrying are the labels of the addons for which a retry has yet to start.
	retrying sets.Set[string]
}

// Addon is one row of the table.
type Addon struct {
	Name      string       `json:"name"`
	State     record.Phase `json:"state"`
	Revision  string       `json:"revision"`
	Objects   int          `json:"objects"`
	Held      int          `json:"held"`
	Changed   time.Time    `json:"changed,omitzero"`
	DependsOn []string     `json:"dependsOn,omitempty"`
	// RolledBackFrom is the revision that has been rolled back. Revision is then the good revision.
	RolledBackFrom string `json:"rolledBackFrom,omitempty"`
	// GoodAt is when a content on trial becomes good, if it stays healthy.
	GoodAt time.Time `json:"goodAt,omitzero"`
}

// Problem is an error, a held delete or a wait. Its message says how to resolve it.
type Problem struct {
	Type    result.Action `json:"type"`
	Addon   string        `json:"addon,omitempty"`
	Object  manifest.ID   `json:"object,omitzero"`
	Message string        `json:"message"`
	// Brake names the brake that holds a delete. If a guard holds the delete, Cause is the object that the guard
	// protects.
	Brake string      `json:"brake,omitempty"`
	Cause manifest.ID `json:"cause,omitzero"`
}

// Read returns the status of the store's channel. If addon is not empty, the status covers only that addon.
func Read(ctx context.Context, store *record.Store, addon string) (*Status, error) {
	state, err := store.Require(ctx)
	if err != nil {
		return nil, err
	}
	if addon != "" {
		if _, err := state.Find(addon); err != nil {
			return nil, err
		}
	}
	controls := store.Controls()
	s := &Status{
		Channel:         store.Channel,
		Source:          state.Source,
		Revision:        state.Revision,
		LastFullPass:    state.FullPass,
		Controls:        controls.Describe(state, time.Now()),
		Hold:            state.Hold,
		Addons:          []Addon{},
		Problems:        []Problem{},
		OmittedProblems: state.Omitted,
		state:           state,
		retrying:        sets.KeySet(controls.Retries),
	}
	s.Daemon, err = store.Lease().Holder(ctx)
	if err != nil {
		return nil, err
	}
	for label, a := range state.Addons {
		_, suspended := controls.Suspended(label, time.Now())
		row := Addon{
			Name:      a.Name,
			State:     a.CurrentPhase(suspended),
			Revision:  a.Revision,
			Objects:   a.Objects,
			Held:      a.Held,
			Changed:   a.Changed,
			DependsOn: a.DependsOn,
		}
		if r := a.Rollback; r.IsBack() {
			row.RolledBackFrom = r.Back.FromRevision
		} else if r.OnTrial() && !r.Trial.HealthySince.IsZero() {
			row.GoodAt = r.Trial.HealthySince.Add(r.After)
		}
		s.Addons = append(s.Addons, row)
	}
	for _, p := range state.Problems {
		s.Problems = append(s.Problems, Problem{result.Action(p.Type), p.Addon, p.Object, p.Reason, p.Brake, p.Cause})
	}
	if addon != "" {
		s.Only(addon)
	}
	slices.SortFunc(s.Addons, func(a, b Addon) int { return strings.Compare(a.Name, b.Name) })
	slices.SortStableFunc(s.Problems, func(a, b Problem) int {
		return cmp.Or(a.Type.Compare(b.Type), strings.Compare(a.Addon, b.Addon))
	})
	return s, nil
}

// Only removes the rows and the problems of all other addons. s may be nil.
func (s *Status) Only(addon string) {
	if s == nil {
		return
	}
	isOther := func(name string) bool { return name != "" && manifest.LabelValue(name) != manifest.LabelValue(addon) }
	s.Addons = slices.DeleteFunc(s.Addons, func(a Addon) bool { return isOther(a.Name) })
	s.Problems = slices.DeleteFunc(s.Problems, func(p Problem) bool { return isOther(p.Addon) })
}

// Addon returns the row of the addon with a name, or nil. s may be nil.
func (s *Status) Addon(name string) *Addon {
	if s == nil {
		return nil
	}
	byName := func(a Addon, name string) int { return strings.Compare(a.Name, name) }
	if at, found := slices.BinarySearchFunc(s.Addons, name, byName); found {
		return &s.Addons[at]
	}
	return nil
}

// Urgent returns, for each addon, the first problem that will not end by itself. s may be nil.
func (s *Status) Urgent() (urgent []Problem) {
	told := sets.New[string]()
	for _, p := range cmp.Or(s, &Status{}).Problems {
		if p.Type.Compare(result.Held) <= 0 && !told.Has(p.Addon) {
			urgent = append(urgent, p)
			told.Insert(p.Addon)
		}
	}
	return urgent
}

// SourceFails reports whether the channel as a whole has an error.
func (s *Status) SourceFails() bool {
	return slices.ContainsFunc(s.Problems, func(p Problem) bool { return p.Type == result.Failed && p.Addon == "" })
}

// shortestRevision is the shortest abbreviation that git gives a commit.
const shortestRevision = 4

// CheckRevision refuses an abbreviation that would match revisions by chance.
func CheckRevision(revision string) error {
	if revision != "" && (len(revision) < shortestRevision || strings.Trim(revision, "0123456789abcdef") != "") {
		const format = "%q is not a commit or a revision: give at least %d of its hexadecimal digits"
		return fmt.Errorf(format, revision, shortestRevision)
	}
	return nil
}
