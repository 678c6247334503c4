package manifest

import (
	"fmt"
	"regexp"
	"unicode/utf8"
)

// unprintable matches the characters that JSON leaves unescaped, and that a YAML parser refuses or reads as a line
// break.
var unprintable = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

// EscapeControls escapes encoded JSON so that a YAML parser reads the same values. The API server reads the body of
// an apply as YAML.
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
