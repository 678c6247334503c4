// Package substitute puts the values of variables into parsed YAML, with Flux's
// syntax. A value never becomes YAML text, so it cannot add a key or break a file.
package substitute

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
)

// Lookup returns a variable's value, and whether it is set.
type Lookup func(name string) (value string, set bool, err error)

const (
	opening = "${"
	// protectedOpening has a private-use Unicode character in place of the dollar sign.
	protectedOpening = "\uF8FE{"
)

// Protect hides each ${ of a text from substitution, which later puts the ${ back. In this
// way a text that must stay unchanged can still be recognized after it has gone through kustomize.
func Protect(text []byte) []byte {
	return bytes.ReplaceAll(text, []byte(opening), []byte(protectedOpening))
}

// Needed reports whether substitution could change a text.
func Needed(text []byte) bool {
	return bytes.Contains(text, []byte(opening)) || bytes.Contains(text, []byte(protectedOpening))
}

func restore(text string) string { return strings.ReplaceAll(text, protectedOpening, opening) }

const advice = "if the text is meant, write $${ for ${, or annotate the object channeld.io/substitute: disabled"

var (
	name = regexp.MustCompile(`^[_A-Za-z]\w*$`)
	// expression splits ${NAME:=default} into its name, operator and argument.
	expression = regexp.MustCompile(`(?s)^\$\{#?([_A-Za-z]\w*)(:=|:-|=)?(.*)\}$`)
	// stringFunction matches the shell's string functions that Flux supports, such as the ^^ in ${NAME^^}.
	stringFunction = regexp.MustCompile(`^(\^\^?|,,?|:\d+(:\d+)?|[#%/].+)$`)
	startsVariable = regexp.MustCompile(`^\$\{#?[_A-Za-z]`)
)

// IsName reports whether a variable may have the name.
func IsName(text string) bool { return name.MatchString(text) }

// Text returns a text with its variables replaced. All else stays as it is, also
// $$ and ${1}. With no lookup it only undoes Protect.
func Text(text string, lookup Lookup) (string, error) {
	var result strings.Builder
	for lookup != nil {
		at := strings.Index(text, opening)
		if at < 0 {
			break
		}
		before := strings.TrimRight(text[:at], "$")
		dollars := at + 1 - len(before)
		result.WriteString(restore(before) + strings.Repeat("$", dollars/2))
		text = text[at:]
		written, value := opening, opening
		switch {
		case dollars%2 == 0:
			value = "{"
		case startsVariable.MatchString(text):
			var err error
			written = text[:closingBrace(text)]
			value, err = evaluate(written, lookup)
			if err != nil {
				return "", err
			}
		}
		result.WriteString(value)
		text = text[len(written):]
	}
	return result.String() + restore(text), nil
}

// closingBrace returns the length of the expression that begins a text.
func closingBrace(text string) int {
	depth := 0
	for i := range len(text) {
		switch {
		case strings.HasPrefix(text[i:], opening):
			depth++
		case text[i] == '}' && depth == 1:
			return i + 1
		case text[i] == '}':
			depth--
		}
	}
	return len(text)
}

// errSyntax quotes nothing, because the ${ may be part of a password.
var errSyntax = errors.New("what follows a ${ is no variable: " + advice)

func evaluate(written string, lookup Lookup) (string, error) {
	parts := expression.FindStringSubmatch(written)
	if parts == nil {
		return "", errSyntax
	}
	variable, hasDefault, argument := parts[1], parts[2] != "", parts[3]
	if !hasDefault && argument != "" && !stringFunction.MatchString(argument) {
		return "", errSyntax
	}
	value, set, err := lookup(variable)
	switch {
	case err != nil:
		return "", err
	case hasDefault && value == "":
		return Text(argument, lookup)
	case !set:
		return "", &UnsetError{variable}
	case hasDefault || written == opening+variable+"}":
		return value, nil
	}
	return applyFunction(written, lookup)
}

func applyFunction(written string, lookup Lookup) (string, error) {
	var failure error
	value, err := envsubst.Eval(written, func(variable string) (string, bool) {
		value, set, err := lookup(variable)
		if err == nil && !set {
			err = &UnsetError{variable}
		}
		failure = errors.Join(failure, err)
		return value, true
	})
	if failure == nil && err != nil {
		failure = errSyntax
	}
	return value, failure
}

// UnsetError is for a variable with no value and no default.
type UnsetError struct{ Name string }

func (e *UnsetError) Error() string {
	return fmt.Sprintf("variable %s is not set: set it, or give it a default as in ${%[1]s:=value}; %s", e.Name, advice)
}
