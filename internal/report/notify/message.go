package notify

import (
	"fmt"
	"strings"

	"channeld.io/channeld/internal/base/phrase"
	"channeld.io/channeld/internal/base/printable"
	"channeld.io/channeld/internal/record"
)

// Message is the body of a notification. Fields may be added, and none is removed.
type Message struct {
	// Text is the whole message in Markdown, as Slack and Mattermost show it.
	Text    string `json:"text"`
	Cluster string `json:"cluster,omitempty"`
	// The JSON key is not "channel", because a chat would take that key for the name of a chat channel.
	Channel  string   `json:"channeldChannel"`
	Revision string   `json:"revision"`
	Changes  []Change `json:"changes"`
}

// The text keeps within Slack's 4,000 characters.
const (
	changesInText = 6
	longestCause  = 400
)

func newMessage(cluster, channel, revision string, changes []Change) Message {
	heading := "channeld: channel " + quoted(channel)
	if cluster != "" {
		heading += " of " + quoted(cluster)
	}
	if revision != "" {
		heading += " at " + quoted(fmt.Sprintf("%.12s", revision))
	}
	lines := []string{heading}
	for _, change := range changes[:min(len(changes), changesInText)] {
		lines = append(lines, "• "+sentence(change))
		if change.Command != "" {
			// A shell ignores the backslashes, and they keep a chat from making a link of a name with dots.
			lines = append(lines, "   Run `"+strings.ReplaceAll(change.Command, ".", `\.`)+"`")
		}
	}
	if more := len(changes) - changesInText; more > 0 {
		lines = append(lines, phrase.AndMore(more))
	}
	text := strings.Join(lines, "\n")
	return Message{Text: text, Cluster: cluster, Channel: channel, Revision: revision, Changes: changes}
}

func sentence(change Change) string {
	subject := "the source"
	if change.Addon != "" {
		subject = "addon " + quoted(change.Addon)
	}
	text := subject + " is " + change.State
	switch {
	case change.State == Held:
		text = "deletes are held in " + subject
	case change.State == Released:
		text = "no more deletes are held in " + subject
	case change.State == string(record.Ready):
		text = subject + " has recovered"
	case change.State == string(record.Gone):
		text = subject + " has been removed"
	}
	if change.Message != "" {
		text += ": " + quoted(record.Shorten(change.Message, longestCause))
	}
	return text
}

// defuser breaks up text that a chat would turn into a mention or a link, even inside code. Slack and Mattermost do
// not agree on escapes, so defuser uses similar characters and a zero-width space.
var defuser = strings.NewReplacer(
	"`", "'", "<", "‹", ">", "›", "&", "＆",
	"@", "@\u200b", "://", ":\u200b//", ".", ".\u200b", "](", "]\u200b(",
)

func quoted(text string) string { return "`" + defuser.Replace(printable.Line(text)) + "`" }
