// Package suggest finds the word that a misspelt word was probably meant to be.
package suggest

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Near returns ": did you mean X or Y?" for the known words closest to word,
// and "" if none is close.
func Near(word string, known []string) string {
	best, nearest := max(2, len(word)/3), []string(nil)
	for _, candidate := range known {
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate))
		if distance < best {
			best, nearest = distance, nil
		}
		if distance == best {
			nearest = append(nearest, candidate)
		}
	}
	if len(nearest) == 0 {
		return ""
	}
	slices.Sort(nearest)
	nearest = slices.Compact(nearest)
	return ": did you mean " + strings.Join(nearest[:min(len(nearest), 3)], " or ") + "?"
}
