package engine

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"

	"channeld.io/channeld/pkg/manifest"
)

// generating lists the functions whose results are random or come from the clock.
var generating = []string{
	"randAlphaNum", "randAlpha", "randAscii", "randNumeric", "randBytes", "randInt", "uuidv4", "shuffle",
	"genPrivateKey", "genCA", "genCAWithKey",
	"genSelfSignedCert", "genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey",
	"htpasswd", "bcrypt", "encryptAES", "now", "ago",
}

// generator makes each call of such a function only once in the life of a release. Later renders get the stored result.
type generator struct {
	placeholders bool
	template     string
	// calls counts the calls that have the same template, function and arguments.
	calls map[string]int
	used  map[string]json.RawMessage
}

func newGenerator(placeholders bool) *generator {
	return &generator{placeholders: placeholders, calls: map[string]int{}, used: map[string]json.RawMessage{}}
}

// TemplateOf returns the name of the template from the key of a generated value.
func TemplateOf(key string) string {
	template, _, _ := strings.Cut(key, " ")
	return template
}

// callOf returns the function and the digest of its arguments from the key of a generated value.
func callOf(key string) (function, arguments string) {
	match := callInKey.FindStringSubmatch(key)
	if match == nil {
		return "", ""
	}
	return match[1], match[2]
}

var callInKey = regexp.MustCompile(` (\w+) ([0-9a-f]{12}) \d+( [0-9a-f]+)?$`)

// IsRandomText reports whether a key belongs to a text that is purely random.
func IsRandomText(key string) bool {
	function, _ := callOf(key)
	return strings.HasPrefix(function, "rand") || function == "uuidv4" || function == "genPrivateKey"
}

// SameGenerator reports whether two keys have the same function and arguments.
func SameGenerator(a, b string) bool {
	function, arguments := callOf(a)
	otherFunction, otherArguments := callOf(b)
	return function == otherFunction && arguments == otherArguments
}

// dating lists the functions that use the present time if their argument is not a time. The
// number is the position of that argument.
var dating = map[string]int{"date": 1, "dateInZone": 1, "date_in_zone": 1, "htmlDate": 0, "htmlDateInZone": 0}

func (g *generator) date(name string, original reflect.Value, arguments []reflect.Value) []reflect.Value {
	switch arguments[dating[name]].Interface().(type) {
	case time.Time, *time.Time, int, int32, int64:
		return original.Call(arguments)
	}
	return g.generate(name, original, arguments)
}

func (g *generator) functions() template.FuncMap {
	originals, wrapped := sprig.TxtFuncMap(), template.FuncMap{}
	wrap := func(name string, call func(string, reflect.Value, []reflect.Value) []reflect.Value) {
		original := reflect.ValueOf(originals[name])
		wrapped[name] = reflect.MakeFunc(original.Type(), func(arguments []reflect.Value) []reflect.Value {
			return call(name, original, arguments)
		}).Interface()
	}
	for _, name := range generating {
		wrap(name, g.generate)
	}
	for name := range dating {
		wrap(name, g.date)
	}
	if g.placeholders {
		wrap("buildCustomCert", g.generate) // The real function would refuse placeholders.
	}
	return wrapped
}

// generate returns the stored result of a call, or makes the call. The arguments are part of the key.
// So a certificate is replaced when its names or its authority change, and a new call with another
// length does not shift the existing passwords.
func (g *generator) generate(name string, original reflect.Value, arguments []reflect.Value) []reflect.Value {
	if g.placeholders {
		return resultsFrom(original, placeholderFor(name, original.Type().Out(0), arguments))
	}
	texts := make([]string, len(arguments))
	for i, argument := range arguments {
		texts[i] = fmt.Sprint(argument.Interface())
	}
	call := fmt.Sprintf("%s %s %s", g.template, name, manifest.Hash(texts...)[:12])
	g.calls[call]++
	key := fmt.Sprintf("%s %d", call, g.calls[call])
	g.used[key] = parent.ask(Question{Topic: Generated, Name: key})
	if len(g.used[key]) == 0 {
		results := original.Call(arguments)
		if len(results) > 1 && !results[1].IsNil() {
			return results
		}
		g.used[key] = mustEncode(results[0].Interface())
	}
	return resultsFrom(original, g.used[key])
}

// resultsFrom decodes a stored value. It panics if the value has the wrong type, and the template
// engine turns the panic into an error.
func resultsFrom(function reflect.Value, encoded []byte) []reflect.Value {
	value := reflect.New(function.Type().Out(0))
	if json.Unmarshal(encoded, value.Interface()) != nil {
		panic("a value that was drawn before is damaged: restore the release's Secret of draws")
	}
	results := []reflect.Value{value.Elem()}
	if function.Type().NumOut() > 1 {
		results = append(results, reflect.Zero(function.Type().Out(1)))
	}
	return results
}

func placeholderFor(name string, result reflect.Type, arguments []reflect.Value) []byte {
	text := strings.Repeat("x", 36)
	switch {
	case result == reflect.TypeFor[time.Time]():
		return mustEncode(time.Time{})
	case result.Kind() == reflect.Int:
		return mustEncode(arguments[0].Int() - 1)
	case result.Kind() == reflect.Struct:
		return mustEncode(Certificate{text, text})
	case name == "randNumeric":
		text = strings.Repeat("1", int(arguments[0].Int()))
	}
	return mustEncode(text)
}

// Certificate is a generated certificate with its private key, both as PEM text.
type Certificate struct{ Cert, Key string }

func mustEncode(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}
