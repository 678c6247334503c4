package review

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/pkg/manifest"
)

func TestACommentFitsWhateverItHoldsAndHasDeletesFirst(t *testing.T) {
	entry := func(action result.Action, addon, diff string) Entry {
		id := manifest.NewID(manifest.ConfigMap, "n", "a")
		return Entry{Action: action, Addon: addon, Object: id, Message: id.String(), Diff: diff}
	}
	for name, changes := range map[string][]Entry{
		"one large diff": {entry(result.Updated, "a", strings.Repeat("+ é\n", 100_000))},
		"one long line":  {entry(result.Updated, "a", strings.Repeat("é", 100_000)+"\n")},
		"many diffs":     slices.Repeat([]Entry{entry(result.Created, "a", strings.Repeat("+ a\n", 100))}, 5000),
		"many deletes":   slices.Repeat([]Entry{entry(result.Deleted, "a", "")}, 5000),
	} {
		last := []Entry{entry(result.Held, "last", ""), entry(result.Updated, "z", "+ small\n")}
		text := Report{Differs: true, Changes: slices.Concat(changes, last)}.Markdown()
		held, diffs := strings.Index(text, "**held** in `last`"), strings.Index(text, "#### Diffs")
		unbalanced := strings.Count(text, "<details>") != strings.Count(text, "</details>")
		if len(text) > CommentLimit || !utf8.ValidString(text) || held < 0 || held > diffs || unbalanced {
			t.Errorf("%s: %d bytes, with the hold at %d and the diffs at %d", name, len(text), held, diffs)
		}
		saysCut := strings.Contains(text, "are cut") || strings.Contains(text, "do not fit")
		if !saysCut || len(changes) == 1 && !strings.Contains(text, "+ small") {
			t.Errorf("%s: it does not say what it lacks, or lacks a small diff", name)
		}
	}
}

func TestUsersTextStaysTextInAComment(t *testing.T) {
	const hostile = "`|@team </code><b>"
	text := Report{Changes: []Entry{
		{Action: result.Updated, Addon: hostile, Diff: "+```\n+</details>\n"},
		{Action: result.Failed, Message: "a\n# " + hostile},
	}}.Markdown()
	wanted := []string{
		"| `` `\\|@team </code><b> `` |",
		"<code>`|@team &lt;/code&gt;&lt;b&gt;",
		"````diff\n+```\n",
		": `` a\\n# `|@team </code><b> ``\n",
	}
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("it lacks %q:\n%s", want, text)
		}
	}
}
