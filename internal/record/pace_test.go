package record

import (
	"testing"
	"time"
)

func TestOnlyALargeRecordThatIsWrittenOftenRests(t *testing.T) {
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		writes, size int
		want         time.Duration
	}{
		"a small record":           {writes: 32, size: 4 << 10, want: -4 * time.Second},
		"a large record, once":     {writes: 1, size: 128 << 10, want: -4 * time.Second},
		"a large record, in a row": {writes: 3, size: 128 << 10, want: 4 * time.Second},
		"the largest record":       {writes: 5, size: maxSize, want: longestRest},
	} {
		var until time.Time
		for range test.writes {
			until = restAfter(until, test.size, noon)
		}
		if got := until.Sub(noon); got != test.want {
			t.Errorf("%s: rests for %s, want %s", name, got, test.want)
		}
	}
}

func TestASetterLeavesEarlierStatesAlone(t *testing.T) {
	before := State{Addons: map[string]*Addon{"dns": {Name: "dns"}, "old": {}}, Jobs: map[string]Job{"a": {Hash: "1"}}}
	after := before
	after.EditAddon("dns", func(addon *Addon) { addon.Stale = true })
	after.EditAddon("missing", func(addon *Addon) { addon.Stale = true })
	after.SetAddons(map[string]*Addon{"old": nil})
	after.SetJobs(map[string]Job{"a": {}, "b": {Hash: "2"}})
	if len(before.Addons) != 2 || before.Addons["dns"].Stale || before.Jobs["a"].Hash != "1" || len(before.Jobs) != 1 {
		t.Errorf("the earlier state is now %+v", before)
	}
	if len(after.Addons) != 1 || !after.Addons["dns"].Stale || after.Jobs["b"].Hash != "2" || len(after.Jobs) != 1 {
		t.Errorf("the later state is %+v", after)
	}
}
