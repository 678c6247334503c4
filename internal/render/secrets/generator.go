package secrets

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/pkg/manifest"
)

// CheckEnvFile refuses a line of a secretGenerator's env file that is not KEY=VALUE. Such a line
// is most likely part of a value. Kustomize would turn the line into a key, and keys are not
// masked. For the same reason the error gives only the number of the line.
func CheckEnvFile(file string, text []byte) error {
	at := manifest.Position{File: file}
	for line := range strings.Lines(string(text)) {
		at.Line++
		line = strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF"))
		if line == "" || line[0] == '#' {
			continue
		}
		key, value, isPair := strings.Cut(line, "=")
		switch {
		case !isPair || !manifest.IsSecretKey(key):
			return at.Errorf("this line is not KEY=VALUE with a key of letters, digits, -, _ and .")
		case endsBase64(key, value):
			return at.Errorf("this line looks like the end of a value in base64 that has wrapped: put the value on one line")
		case OpensQuote(value):
			return at.Errorf("a quoted value does not end on its line, and kustomize reads each line alone: " +
				"give the value a file of its own, under files")
		}
	}
	return nil
}

// CheckLiterals refuses a secretGenerator's literals such as [password=a,b=]. There a comma
// has cut a value in two, and the second half would become a key.
func CheckLiterals(file string, literals *yaml.Node) error {
	if literals == nil || literals.Style != yaml.FlowStyle {
		return nil
	}
	for i := 1; i < len(literals.Content); i++ {
		before, item := literals.Content[i-1], literals.Content[i]
		afterComma := before.Column + utf8.RuneCountInString(before.Value) + 1
		if before.Style == 0 && item.Line == before.Line && item.Column == afterComma {
			at := manifest.Position{File: file, Line: item.Line}
			return at.Errorf("a comma with no space after it may be part of a value: quote each literal")
		}
	}
	return nil
}

// OpensQuote reports whether a value in an env file begins with a quote that it does not close.
func OpensQuote(value string) bool {
	return strings.IndexAny(value, `"'`) == 0 && strings.Count(value, value[:1]) == 1
}

var (
	base64Text = regexp.MustCompile(`^[A-Za-z0-9]{6,}$`)
	// wordLike matches a name that is in one letter case, or in camel case.
	wordLike = regexp.MustCompile(`^(?:[A-Z0-9]+|[A-Z]{0,4}(?:(?:[a-z]{2,}|[A-Z][a-z]+)[0-9]*)+[A-Z]{0,4})$`)
)

// endsBase64 reports whether a key with an empty value is more likely base64 text with its padding.
func endsBase64(key, value string) bool {
	return base64Text.MatchString(key) && (value == "=" || value == "" && !wordLike.MatchString(key))
}
