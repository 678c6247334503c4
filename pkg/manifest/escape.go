package manifest

import (
	"fmt"
	"regexp"
	"unicode/utf8"
)

// unprintable are the characters that JSON takes as they are, and that a YAML
// parser refuses or reads as a line break.
var unprintable = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

// EscapeControls makes encoded JSON mean the same to a YAML parser, which is how
// the API server reads an apply.
func EscapeControls(body []byte) []byte {
	for _, b := range body {
		if b >= 0x7f {
			return unprintable.ReplaceAllFunc(body, func(character []byte) []byte {
				r, _ := utf8.DecodeRune(character)
				return fmt.Appendf(nil, `\u%04x`, r)
			})
		}
	}
	return body
}
