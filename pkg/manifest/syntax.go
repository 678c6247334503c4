package manifest

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
)

var (
	parserMessage = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// commonMistakes are the usual causes of a syntax error, which the parser's own message does not make clear.
var commonMistakes = []struct {
	sign   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`(?m)^<<<<<<< `), "the file has a merge conflict"},
	{regexp.MustCompile("(?m)^```"), "remove the Markdown fence"},
	{regexp.MustCompile(`(?m)^ *\t+[\w-]`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`(?m)(^ *|:)\x{a0}`), "the file has no-break spaces, as text copied from a web page does"},
	{regexp.MustCompile(`(?m)(?:: |- )[\[{][^"'\n]*\$\{`), "quote a ${VARIABLE} that stands within [ ] or { }"},
	{regexp.MustCompile(`(?m)^\s*\{\{|:\s+\{\{`), templateAdvice},
}

func syntaxError(file string, text []byte, err error) error {
	at, cause := Position{File: file, Line: 1}, err.Error()
	if match := parserMessage.FindStringSubmatch(cause); match != nil {
		cause = match[2]
		if line, err := strconv.Atoi(match[1]); err == nil {
			at.Line = line
		}
	}
	// The name of the anchor may be a password that begins with an asterisk.
	if match := unknownAnchor.FindStringSubmatch(cause); match != nil {
		at.Line = lineAt(text, bytes.Index(text, []byte("*"+match[1])))
		cause = "a value begins with * and names no anchor: quote it"
	}
	if strings.HasPrefix(cause, "control characters") {
		isControl := func(r rune) bool { return r < ' ' && !strings.ContainsRune("\t\r\n", r) }
		at.Line = lineAt(text, bytes.IndexFunc(text, isControl))
	}
	for _, mistake := range commonMistakes {
		if mistake.sign.Match(text) {
			cause += "; " + mistake.advice
			break
		}
	}
	return at.Errorf("invalid YAML: %s", cause)
}

const templateAdvice = "if this is a Helm template, its chart needs a Chart.yaml; else name it in .channeldignore"

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:max(0, min(offset, len(text)))], []byte("\n"))
}
