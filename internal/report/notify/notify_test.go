package notify

import (
	"slices"
	"strings"
	"testing"

	"channeld.io/channeld/internal/record"
)

func TestEachChangeOfStateIsNewsOnce(t *testing.T) {
	held := record.Problem{Addon: "dns", Type: "held", Reason: "x", Brake: "mass"}
	var told map[string]string
	for i, step := range []struct {
		phase    record.Phase
		problems []record.Problem
		want     string
	}{
		{record.Ready, nil, ""},
		{record.Failed, nil, "Failed: status dns"},
		{record.Failed, nil, ""},
		{record.Progressing, nil, ""},
		{record.Failed, nil, ""},
		{record.Degraded, nil, "Degraded: status dns"},
		{record.Ready, nil, "Ready: "},
		{record.Ready, []record.Problem{{Addon: "dns", Type: "held", Brake: "replacement"}}, ""},
		{record.Ready, []record.Problem{held}, "Held: prune approve abc"},
		{record.Ready, []record.Problem{held, held}, "Held: prune approve abc"},
		{record.Ready, []record.Problem{held}, ""},
		{record.Ready, nil, "Released: "},
		{record.Ready, []record.Problem{{Type: "failed"}}, "Failed: status"},
	} {
		addons := map[string]*record.Addon{"dns": {Name: "dns", Phase: step.phase}}
		state := &record.State{Addons: addons, Problems: step.problems, Hold: "abc"}
		changes, got := news(state, told, func(arguments string) string { return arguments }), ""
		for _, change := range changes {
			got += change.State + ": " + change.Command
		}
		if got != step.want {
			t.Errorf("step %d gives %q, want %q", i, got, step.want)
		}
		told = after(told, changes)
	}
}

func TestUsersTextCanNeitherMentionNorLink(t *testing.T) {
	const hostile = "` <!channel> @here <https://example.com|a> [a](//example.com) example.com\n# big"
	message := strings.Repeat(hostile, 100)
	change := Change{Addon: hostile, State: "Failed", Message: message, Command: "channeld status example.com"}
	changes := slices.Repeat([]Change{change}, 100)
	text := newMessage(hostile, "addons", hostile, changes).Text
	for _, live := range []string{"<", "@here", "://", "](", "example.com", "\n#"} {
		if strings.Contains(text, live) {
			t.Errorf("the text has %q", live)
		}
	}
	if !strings.HasSuffix(text, "and 94 more") || strings.Count(text, "`")%2 != 0 {
		t.Errorf("the text is\n%s", text)
	}
}
