package brakes_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/reconcile/brakes"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

type (
	history      = record.BrakeHistory
	replacements = map[string][]manifest.ID
)

// timeline is a channel whose commits are applied and pruned one after another.
type timeline struct {
	t        *testing.T
	now      time.Time
	state    record.State
	controls record.Controls
	own      []*live.Object
}

func newTimeline(t *testing.T, source files) *timeline {
	l := &timeline{t: t, now: noon}
	l.commit(source, false)
	return l
}

func (l *timeline) arrival(source files) brakes.Arrival {
	desired := declare(l.t, source)
	a := brakes.Arrival{
		Desired:   desired,
		State:     &l.state,
		Controls:  l.controls,
		Own:       l.own,
		Leftovers: desired.Leftovers(l.own),
		Limit:     50,
		Now:       l.now,
	}
	for id, object := range desired.Objects {
		exists := slices.ContainsFunc(l.own, func(o *live.Object) bool { return o.ID == id })
		if manifest.IsWorkload(id.GroupKind()) && !exists {
			a.Added = append(a.Added, object)
		}
	}
	return a
}

// commit returns the brake that holds the last of the leftovers, if one does.
func (l *timeline) commit(source files, approve bool) (held brakes.Name) {
	a := l.arrival(source)
	l.state.Brakes = brakes.OnArrival(a)
	f := &brakes.Facts{
		Desired:    a.Desired,
		Catalog:    catalog,
		State:      &l.state,
		Now:        l.now,
		Limit:      50,
		SizeBefore: len(l.own),
	}
	f.Size = len(a.Desired.Objects) + len(a.Leftovers)
	after := brakes.Aftermath{AllListed: true, Approved: approve}
	for _, object := range a.Leftovers {
		after.Judged = append(after.Judged, deletable(object.Object))
	}
	after.Decision = brakes.Decide(f, after.Judged, brakes.Approvals{})
	if approve {
		after.Decision = brakes.Decide(f, after.Judged, after.Decision.Held())
	}
	for i, v := range after.Decision.Verdicts {
		if v.Decision.Due() {
			after.Decision.Verdicts[i].Decision = pruner.Deleted
		} else {
			after.Leftovers = append(after.Leftovers, a.Leftovers[i])
			held = after.Decision.Braked[v.UID].Brake
		}
	}
	l.state.Brakes = brakes.AfterPrune(f, after)
	l.state.Addons = map[string]*record.Addon{"web": {Objects: len(a.Desired.Objects)}}
	l.own = after.Leftovers
	for id, object := range a.Desired.Objects {
		l.own = append(l.own, &live.Object{Object: marked(id, object.Marks.File)})
	}
	return held
}

// numbered returns a source with the ConfigMaps from first up to, and without, end.
func numbered(first, end int) files {
	var text strings.Builder
	for i := first; i < end; i++ {
		text.WriteString(configMap(fmt.Sprint("c", i)))
	}
	return files{"web/app.yaml": text.String()}
}

func TestBrakesRememberEarlierCommits(t *testing.T) {
	type commit struct {
		after   time.Duration
		source  files
		approve bool
		want    brakes.Name
	}
	to := func(size int) files { return numbered(0, size) }
	for name, commits := range map[string][]commit{
		"small steps add up": {{source: to(45)}, {source: to(30)}, {source: to(29), want: "mass"}},
		"steps an hour apart do not": {
			{source: to(40)},
			{after: time.Hour, source: to(25)},
			{after: time.Hour, source: to(14)},
		},
		"a later size outlasts an earlier one": {
			{source: to(45)},
			{after: 40 * time.Minute, source: to(30)},
			{after: 40 * time.Minute, source: to(23)},
			{source: to(22), want: "mass"},
		},
		"a hold outlasts the hour": {
			{source: to(35)},
			{source: to(25), want: "mass"},
			{after: 2 * time.Hour, source: to(25), want: "mass"},
		},
		"a revert lets the hour end": {
			{source: to(35)},
			{source: to(25), want: "mass"},
			{source: to(35)},
			{after: time.Hour, source: to(25)},
		},
		"an approval starts the hour anew": {
			{source: to(35)},
			{source: to(25), approve: true},
			{source: to(14)},
			{source: to(12), want: "mass"},
		},
		"renames are no loss": {
			{source: numbered(20, 80)},
			{source: numbered(40, 100)},
			{source: numbered(60, 120)},
		},
		"new objects do not end a hold": {
			{source: numbered(40, 100), want: "mass"},
			{source: numbered(40, 150), want: "mass"},
		},
		"a wrong source stays held once applied": {
			{source: numbered(60, 70), want: "new-source"},
			{source: numbered(60, 70), want: "new-source"},
		},
		"an empty file is new until it is known": {
			{source: files{"web/app.yaml": to(60)["web/app.yaml"], "web/b.yaml": configMap("b"), "web/empty.yaml": ""}},
			{source: files{"web/app.yaml": to(60)["web/app.yaml"], "web/empty.yaml": ""}},
		},
		"a file that is renamed and emptied stays held": {
			{source: files{"web/app.yaml": to(60)["web/app.yaml"], "web/b.yaml": configMap("b")}},
			{source: files{"web/app.yaml": to(60)["web/app.yaml"], "web/empty.yaml": ""}, want: "empty-file"},
			{source: files{"web/app.yaml": to(60)["web/app.yaml"], "web/empty.yaml": ""}, want: "empty-file"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newTimeline(t, to(60))
			for i, c := range commits {
				l.now = l.now.Add(c.after)
				if got := l.commit(c.source, c.approve); got != c.want {
					t.Fatalf("commit %d is held by %q, want %q; the history is %+v", i+1, got, c.want, l.state.Brakes)
				}
			}
		})
	}
}

func TestPeaksAreBoundedAndKeepTheLargest(t *testing.T) {
	l := newTimeline(t, numbered(0, 60))
	for size := 59; size >= 30; size-- {
		l.commit(numbered(0, size), false)
	}
	if peaks := l.state.Brakes.Peaks; len(peaks) != 20 || peaks[0].Size != 60 {
		t.Errorf("got %v, want 20 that begin with 60", peaks)
	}
}

func TestAnArrivalRecordsWhatTheAppliesWouldHide(t *testing.T) {
	a, old := configMap("a"), workload("Deployment", "old")
	before := files{"web/app.yaml": a + old}
	for name, test := range map[string]struct {
		known     history
		suspended string
		source    files
		want      history
	}{
		"an ordinary delete": {source: files{"web/app.yaml": a}},
		"nothing live is declared": {
			source: files{"dns/b.yaml": configMap("b")},
			want:   history{Disjoint: [][]string{{"a", "old"}}},
		},
		"the same again": {
			known:  history{Disjoint: [][]string{{"a", "old"}}},
			source: files{},
			want:   history{Disjoint: [][]string{{"a", "old"}}},
		},
		"the only addon is broken":    {source: files{"web/app.yaml": "{"}},
		"the only addon is suspended": {suspended: "web", source: files{}},
		"one of a group is back": {
			known:  history{Disjoint: [][]string{{"a", "old"}, {"z"}}},
			source: files{"web/app.yaml": a},
			want:   history{Disjoint: [][]string{{"z"}}},
		},
		"an unrecorded one is declared": {
			known:  history{Unrecorded: []string{"a", "old"}},
			source: files{"web/app.yaml": a},
			want:   history{Unrecorded: []string{"old"}},
		},
		"a workload is renamed": {
			source: files{"web/app.yaml": a + workload("Deployment", "new")},
			want:   history{Replacements: replacements{"old": {id(manifest.Deployment, "new")}}},
		},
		"one arrives in another addon": {source: files{"web/app.yaml": a, "dns/app.yaml": workload("Deployment", "new")}},
		"one of another kind arrives":  {source: files{"web/app.yaml": a + workload("DaemonSet", "new")}},
		"a workload changes namespace": {
			source: files{"web/app.yaml": a, "dns/app.yaml": workload("Deployment", "old, namespace: dns")},
			want:   history{Replacements: replacements{"old": {manifest.NewID(manifest.Deployment, "dns", "old")}}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newTimeline(t, before)
			l.state.Brakes = test.known
			if test.suspended != "" {
				l.controls.Suspensions = map[string]record.Suspension{test.suspended: {}}
			}
			checkHistory(t, brakes.OnArrival(l.arrival(test.source)), test.want)
		})
	}
}

// checkHistory takes an empty list for none.
func checkHistory(t *testing.T, got, want history) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestAPruneForgetsOnlyWhatIsKnownToBeGone(t *testing.T) {
	known := func() history {
		return history{
			Disjoint:     [][]string{{"gone"}, {"gone2", "old"}},
			Unrecorded:   []string{"gone", "old"},
			Baseline:     30,
			Replacements: replacements{"gone": {id(manifest.Deployment, "a")}, "old": {id(manifest.Deployment, "b")}},
		}
	}
	rest := history{
		Disjoint:     [][]string{{"old"}},
		Unrecorded:   []string{"old"},
		Replacements: replacements{"old": {id(manifest.Deployment, "b")}},
	}
	withBaseline := rest
	withBaseline.Baseline = 30
	for name, test := range map[string]struct {
		after brakes.Aftermath
		want  history
	}{
		"all is listed":             {brakes.Aftermath{AllListed: true}, rest},
		"a kind is not":             {brakes.Aftermath{}, known()},
		"many leftovers are frozen": {brakes.Aftermath{AllListed: true, Frozen: 11}, withBaseline},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			s.State.Brakes = known()
			test.after.Leftovers = []*live.Object{{Object: s.old.Object}}
			checkHistory(t, brakes.AfterPrune(s.facts(t), test.after), test.want)
			if !reflect.DeepEqual(s.State.Brakes, known()) {
				t.Errorf("the earlier history became %+v", s.State.Brakes)
			}
		})
	}
}

func TestALeftoverIsUnrecordedWhereTheRecordKnowsOfNone(t *testing.T) {
	in := func(namespace string) *record.Addon {
		return &record.Addon{Kinds: map[string][]string{"ConfigMap": {namespace}}}
	}
	for name, test := range map[string]struct {
		addon   *record.Addon
		unswept []string
		want    []string
	}{
		"its place is recorded":       {in("default"), nil, nil},
		"another namespace is":        {in("shop"), nil, []string{"old"}},
		"its addon is not":            {nil, nil, []string{"old"}},
		"its kind could not be swept": {in("default"), []string{"ConfigMap"}, []string{"old"}},
	} {
		leftovers := []*live.Object{{Object: newScene().old.Object}}
		got := brakes.WithUnrecorded(history{Unswept: test.unswept}, test.addon, leftovers)
		if !slices.Equal(got.Unrecorded, test.want) {
			t.Errorf("%s: got %v, want %v", name, got.Unrecorded, test.want)
		}
	}
}

func TestEvidenceThatAppliesDestroyMustBeStoredFirst(t *testing.T) {
	for _, h := range []history{
		{Disjoint: [][]string{{"a"}}},
		{Unrecorded: []string{"a"}},
		{Unswept: []string{"ConfigMap"}},
		{Baseline: 20},
		{Replacements: replacements{"a": {id(manifest.Deployment, "b")}}},
	} {
		if brakes.Survives(h, history{}) || !brakes.Survives(h, h) {
			t.Errorf("%+v must survive only where it is stored", h)
		}
	}
}
