// Package phrase builds the phrases that many messages share.
package phrase

import (
	"fmt"
	"strings"
)

// AndMore stands for the items of a list that a message leaves out: "and 3 more".
func AndMore(omitted int) string { return fmt.Sprintf("and %d more", omitted) }

// Some names the first items of a list, and counts the rest: "a, b and 3 more".
func Some(names []string, shown int) string {
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:shown], ", ") + " " + AndMore(len(names)-shown)
}
