package review

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/suggest"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

// Report is the documented shape of `diff -o json`. Fields may be added to it, and
// never removed or given another meaning.
type Report struct {
	Channel  string `json:"channel,omitempty"`
	Revision string `json:"revision"`
	// Base is the revision that the source is compared with. It is empty for a comparison with a cluster.
	Base string `json:"base,omitempty"`
	// SkipsSecrets is set if changes to Secrets may have gone unseen.
	SkipsSecrets bool `json:"skipsSecrets,omitempty"`
	// Differs and Failed are what the exit code says.
	Differs bool    `json:"differs"`
	Failed  bool    `json:"failed"`
	Changes []Entry `json:"changes"`
}

// Entry says what would happen to one object, or is a message about an addon or the channel.
type Entry struct {
	Action result.Action `json:"action"`
	Addon  string        `json:"addon,omitempty"`
	Object manifest.ID   `json:"object,omitzero"`
	// File is where the object is written, with its line if that is known.
	File    string `json:"file,omitempty"`
	Message string `json:"message"`
	Brake   string `json:"brake,omitempty"`
	// Suspended is set if the change happens only after the addon is resumed.
	Suspended bool   `json:"suspended,omitempty"`
	Diff      string `json:"diff,omitempty"`
}

// NewReport describes the result of a dry run.
func NewReport(channel, base string, r *result.Result) Report {
	report := Report{Channel: channel, Revision: r.Revision, Base: base, Changes: []Entry{}}
	for _, o := range slices.Concat(result.Failures("", r.Err), r.Outcomes) {
		isPutOff := slices.Contains([]result.Action{result.Held, result.Waiting, result.Pending}, o.Action)
		report.Differs = report.Differs || o.Action.Changes() || isPutOff
		report.Failed = report.Failed || o.Action == result.Failed
		report.Changes = append(report.Changes, Entry{
			Action:    o.Action,
			Addon:     o.Addon,
			Object:    o.Object,
			File:      o.Place.String(),
			Message:   o.String(),
			Brake:     string(o.Brake),
			Suspended: o.Suspended,
			Diff:      o.Diff,
		})
	}
	return report
}

// Only removes from a result the outcomes of all but the named addons. Outcomes of the whole channel stay. known
// lists the source's addons.
func Only(r *result.Result, addons []string, known []*channel.Addon) error {
	if len(addons) == 0 || r.Err != nil {
		return nil //nolint:nilerr // the result tells of its own error
	}
	names := sets.New[string]()
	r.AsDeclared = 0
	for _, addon := range known {
		names.Insert(addon.Name)
	}
	for _, o := range r.Outcomes {
		names.Insert(o.Addon)
	}
	for _, name := range addons {
		if !names.Has(name) && len(known) > 0 {
			return fmt.Errorf("there is no addon %q%s", name, suggest.Near(name, sets.List(names)))
		}
	}
	r.Outcomes = slices.DeleteFunc(r.Outcomes, func(o result.Outcome) bool {
		return o.Addon != "" && !slices.Contains(addons, o.Addon)
	})
	return nil
}
