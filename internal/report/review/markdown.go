package review

import (
	"cmp"
	"fmt"
	"html"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/printable"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
)

// CommentLimit is a little below GitHub's limit for a comment. GitHub counts characters and this package counts
// bytes, which is safe because a character has at least one byte.
const CommentLimit = 65_000

// roomForEnding keeps space for the lines that say what has been cut.
const roomForEnding = 600

// sections come before the diffs, in the order in which a reviewer must see them.
var sections = []struct {
	title   string
	actions []result.Action
}{
	{"Failures", []result.Action{result.Failed}},
	{"Deletes", []result.Action{result.Deleted, result.Recreated, result.Released, result.Pending}},
	{"Held deletes", []result.Action{result.Held}},
}

// comment is Markdown that stops growing at the limit.
type comment struct {
	strings.Builder
	cut int
}

// add appends a text, unless the comment would then exceed size. It counts the texts that it leaves out.
func (c *comment) add(text string, size int) {
	if c.Len()+len(text) > size-roomForEnding {
		c.cut++
	} else {
		c.WriteString(text)
	}
}

// Markdown returns the report as a comment for a pull request.
func (r Report) Markdown() string {
	var c comment
	c.WriteString("### channeld: " + r.verdict() + "\n\n" + r.subject() + "\n")
	// Each section has a size limit, so that the later sections keep some room.
	for i, section := range sections {
		c.list(section.title, r.with(section.actions...), CommentLimit*(i+2)/8)
	}
	r.writeSummary(&c, CommentLimit*5/8)
	notes := r.with(result.Waiting, result.Terminating, result.Suspended, result.Kept, result.Notice)
	c.list("Notes", notes, CommentLimit*6/8)

	changed := slices.DeleteFunc(slices.Clone(r.Changes), func(e Entry) bool { return !e.Action.Applies() })
	slices.SortStableFunc(changed, func(a, b Entry) int { return strings.Compare(a.Addon, b.Addon) })
	if len(changed) > 0 {
		c.WriteString("\n#### Diffs\n")
	}
	for i, entry := range changed {
		// One large diff must not take the room of many small diffs.
		share := max((CommentLimit-c.Len())/(len(changed)-i), min(4000, CommentLimit-c.Len()))
		c.add(folded(entry, share-roomForEnding), CommentLimit)
	}
	if c.cut > 0 {
		fmt.Fprintf(&c, "\n**%d more lines or diffs do not fit in a comment.** Run `channeld diff` to see them.\n", c.cut)
	}
	return c.String()
}

func (r Report) verdict() string {
	onlyHeldOrKept := len(r.with(result.Held, result.Kept, result.Notice)) == len(r.Changes)
	switch {
	case r.Failed:
		return "this would fail"
	case len(r.with(sections[1].actions...)) > 0:
		return "this would delete objects"
	case r.Differs && len(r.with(result.Held)) > 0 && onlyHeldOrKept:
		return "deletes would be held"
	case r.Differs:
		return "this would make changes"
	case r.SkipsSecrets:
		return "no changes outside Secrets"
	}
	return "no changes"
}

func (r Report) subject() string {
	if r.Revision == "" {
		return "Nothing has been compared."
	}
	revision := "Revision " + code(fmt.Sprintf("%.12s", r.Revision))
	if r.Base != "" {
		return revision + " against " + code(fmt.Sprintf("%.12s", r.Base)) + ", with no cluster."
	}
	return revision + " against the cluster's channel " + code(cmp.Or(r.Channel, "unknown")) + "."
}

func (r Report) with(actions ...result.Action) []Entry {
	return slices.DeleteFunc(slices.Clone(r.Changes), func(e Entry) bool { return !slices.Contains(actions, e.Action) })
}

func (c *comment) list(title string, entries []Entry, size int) {
	if len(entries) == 0 {
		return
	}
	fmt.Fprintf(c, "\n#### %s (%d)\n\n", title, len(entries))
	for _, e := range entries {
		addon := ""
		if e.Addon != "" {
			addon = " in " + code(e.Addon)
		}
		c.add(fmt.Sprintf("- **%s**%s: %s\n", e.Action, addon, code(record.Shorten(e.Message, record.LongReason))), size)
	}
}

func (r Report) writeSummary(c *comment, size int) {
	columns := [][]result.Action{
		{result.Created},
		{result.Adopted, result.Updated, result.Repaired},
		sections[1].actions,
		{result.Held},
		{result.Failed},
	}
	counts, suspended := map[string][]int{}, sets.New[string]()
	for _, e := range r.Changes {
		column := slices.IndexFunc(columns, func(actions []result.Action) bool { return slices.Contains(actions, e.Action) })
		if column < 0 || e.Addon == "" {
			continue
		}
		if counts[e.Addon] == nil {
			counts[e.Addon] = make([]int, len(columns))
		}
		counts[e.Addon][column]++
		if e.Suspended {
			suspended.Insert(e.Addon)
		}
	}
	if len(counts) > 0 {
		c.WriteString("\n| Addon | Created | Changed | Deleted | Held | Failed |\n" +
			"| --- | ---: | ---: | ---: | ---: | ---: |\n")
	}
	for _, addon := range slices.Sorted(maps.Keys(counts)) {
		row := "| " + strings.ReplaceAll(code(addon), "|", `\|`)
		if suspended.Has(addon) {
			row += " (suspended)"
		}
		for _, count := range counts[addon] {
			row += " | " + strings.TrimPrefix(strconv.Itoa(count), "0")
		}
		c.add(row+" |\n", size)
	}
}

// folded returns a diff in a collapsed block. It cuts the diff at the end of a line, to about size bytes.
func folded(e Entry, size int) string {
	title := html.EscapeString(printable.Line(e.Addon + ": " + e.Object.String()))
	summary := fmt.Sprintf("\n<details><summary>%s: <code>%s</code></summary>\n\n", e.Action, title)
	text, rest := printable.Lines(cmp.Or(e.Diff, "Only channeld's own marks change.\n")), ""
	if room := max(0, size-len(summary)); len(text) > room {
		end := strings.LastIndexByte(text[:room], '\n') + 1
		text, rest = text[:end], fmt.Sprintf("\n%d more lines are cut.\n", strings.Count(text[end:], "\n"))
	}
	fence := fenceFor(text, 3)
	return summary + fence + "diff\n" + text + fence + "\n" + rest + "\n</details>\n"
}

// code formats a line as inline code, in which nothing becomes a link, a mention or HTML.
func code(text string) string {
	text = printable.Line(text)
	fence := fenceFor(text, 1)
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

var backticks = regexp.MustCompile("`+")

// fenceFor returns more backticks than a text has in a row.
func fenceFor(text string, least int) string {
	for _, run := range backticks.FindAllString(text, -1) {
		least = max(least, len(run)+1)
	}
	return strings.Repeat("`", least)
}
