package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"channeld.io/channeld/pkg/manifest"
)

func stateWith(addons, kinds int) *State {
	state := &State{Addons: map[string]*Addon{}}
	for i := range addons {
		addon := &Addon{Name: fmt.Sprint("addon-", i), Kinds: map[string][]string{}}
		for k := range kinds {
			addon.Kinds[fmt.Sprintf("Kind%d.rbac.authorization.k8s.io", k)] = []string{"kube-system"}
		}
		state.Addons[addon.Name] = addon
	}
	return state
}

func TestAThousandAddonsWithLongErrorsFit(t *testing.T) {
	state := stateWith(1000, 8)
	if err := state.CheckSize(); err != nil {
		t.Fatal(err)
	}
	for name := range state.Addons {
		state.Problems = append(state.Problems, Problem{
			Addon:  name,
			Type:   "failed",
			Object: manifest.ID{Kind: "Pod", Name: name},
			Reason: strings.Repeat("é\x01", 5000),
		})
	}
	text, err := encodeToFit(*state)
	if err != nil || len(text) > maxSize {
		t.Fatalf("%d bytes: %v", len(text), err)
	}
	read, err := decode(map[string]string{formatKey: "1", stateKey: text})
	if err != nil || len(read.Addons) != 1000 || len(read.Problems) == 0 || len(read.Problems)+read.Omitted != 1000 {
		t.Fatalf("%v: %d problems and %d omitted", err, len(read.Problems), read.Omitted)
	}
}

func TestAStateThatCannotFitIsRefused(t *testing.T) {
	if err := stateWith(1000, 30).CheckSize(); !errors.Is(err, ErrTooLarge) {
		t.Fatal(err)
	}
}

func FuzzDecode(f *testing.F) {
	const addons = `{"a":{"name":"a","kinds":{"Pod":["a"]},"prune":{"kinds":[{"kind":"A"}]}}}`
	f.Add("1", `{"addons":`+addons+`,"jobs":{"a":{}},"problems":[{}]}`)
	f.Add("1", `{"addons":{"a":null}}`)
	f.Add("2", "")
	f.Fuzz(func(t *testing.T, format, text string) {
		state, err := decode(map[string]string{formatKey: format, stateKey: text})
		if err != nil {
			return
		}
		written, err := encodeToFit(*state)
		if err != nil {
			return // a time that JSON reads and does not write
		}
		again, err := decode(map[string]string{formatKey: format, stateKey: written})
		if err != nil || !cmp.Equal(state.Scope(), again.Scope()) {
			t.Fatalf("the scope does not survive being written: %v", err)
		}
	})
}

func FuzzControls(f *testing.F) {
	f.Add("suspend.channeld.io/dns", `{"until":"2030-01-01T00:00:00Z"}`)
	f.Add("channeld.io/prune-kinds", "Pod,Deployment.apps")
	f.Add("channeld.io/pruning", "off")
	f.Fuzz(func(t *testing.T, key, value string) {
		c := ParseControls(map[string]string{key: value})
		understood := len(c.PruningDisabled) + len(c.Suspensions) + len(c.Kinds) + len(c.Approved) + len(c.Resync)
		if len(c.Invalid) > 0 && (understood > 0 || len(c.Describe(&State{}, time.Time{})) != 1) {
			t.Fatalf("%s=%s is both invalid and in force: %+v", key, value, c)
		}
	})
}

func TestAnyTextGivesAValidName(t *testing.T) {
	texts := []string{"addons", "My Addons", "deploy.yaml", "日本語", "", "-", strings.Repeat("a", 100), "a..b"}
	for _, text := range texts {
		if name := NameFor(text); !ValidName(name) {
			t.Errorf("%q gives %q", text, name)
		}
	}
}

// encodeToFit returns the state as it is stored.
func encodeToFit(state State) (text string, err error) {
	escaped, err := new(encoder).appendState(nil, state)
	if err == nil {
		err = json.Unmarshal([]byte(`"`+string(escaped)+`"`), &text)
	}
	return text, err
}

func TestTheEncoderWritesWhatTheJSONLibraryWouldAlsoFromMemory(t *testing.T) {
	state := *stateWith(3, 2)
	state.Source, state.Hold, state.Omitted = `odd "addons":{} \ path`, "abc", 2
	state.Problems = []Problem{{Addon: "addon-1", Type: "held", Reason: "<\"a\"\n\u2028>"}, {Type: "failed"}}
	var e encoder
	for _, phase := range []Phase{Progressing, Ready} {
		changed := *state.Addons["addon-1"]
		changed.Phase = phase
		state.Addons["addon-1"] = &changed
		got, err := e.appendState(nil, state)
		want, _ := marshal(state)
		if diff := cmp.Diff(escaper.Replace(want+"\n"), string(got)); err != nil || diff != "" {
			t.Errorf("%v: %s", err, diff)
		}
	}
}
