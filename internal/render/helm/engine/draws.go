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

// drawing are the functions whose results come from chance or from the clock.
var drawing = []string{
	"randAlphaNum", "randAlpha", "randAscii", "randNumeric", "randBytes", "randInt", "uuidv4", "shuffle",
	"genPrivateKey", "genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey",
	"htpasswd", "bcrypt", "encryptAES", "now", "ago",
}

// draws makes each such call once for the life of a release.
type draws struct {
	placeholders bool
	template     string
	// calls counts those with the same template, function and arguments.
	calls map[string]int
	used  map[string]json.RawMessage
}

func newDraws(placeholders bool) *draws {
	return &draws{placeholders: placeholders, calls: map[string]int{}, used: map[string]json.RawMessage{}}
}

// TemplateOf returns the template in the key of a draw.
func TemplateOf(key string) string {
	template, _, _ := strings.Cut(key, " ")
	return template
}

// callOf returns the function and the digest of its arguments in the key of a draw.
func callOf(key string) (function, arguments string) {
	match := callInKey.FindStringSubmatch(key)
	if match == nil {
		return "", ""
	}
	return match[1], match[2]
}

var callInKey = regexp.MustCompile(` (\w+) ([0-9a-f]{12}) \d+( [0-9a-f]+)?$`)

// IsRandomText reports whether a key is that of a text which follows from chance alone.
func IsRandomText(key string) bool {
	function, _ := callOf(key)
	return strings.HasPrefix(function, "rand") || function == "uuidv4" || function == "genPrivateKey"
}

// SameKindOfDraw reports whether two keys have the same function and arguments.
func SameKindOfDraw(a, b string) bool {
	function, arguments := callOf(a)
	otherFunction, otherArguments := callOf(b)
	return function == otherFunction && arguments == otherArguments
}

// dating are the functions that take the present time in place of what is no time.
var dating = map[string]int{"date": 1, "dateInZone": 1, "date_in_zone": 1, "htmlDate": 0, "htmlDateInZone": 0}

func (d *draws) date(name string, original reflect.Value, arguments []reflect.Value) []reflect.Value {
	switch arguments[dating[name]].Interface().(type) {
	case time.Time, *time.Time, int, int32, int64:
		return original.Call(arguments)
	}
	return d.draw(name, original, arguments)
}

func (d *draws) functions() template.FuncMap {
	originals, wrapped := sprig.TxtFuncMap(), template.FuncMap{}
	wrap := func(name string, call func(string, reflect.Value, []reflect.Value) []reflect.Value) {
		original := reflect.ValueOf(originals[name])
		wrapped[name] = reflect.MakeFunc(original.Type(), func(arguments []reflect.Value) []reflect.Value {
			return call(name, original, arguments)
		}).Interface()
	}
	for _, name := range drawing {
		wrap(name, d.draw)
	}
	for name := range dating {
		wrap(name, d.date)
	}
	if d.placeholders {
		wrap("buildCustomCert", d.draw) // it would refuse them
	}
	return wrapped
}

// draw has the arguments in its key, so a certificate follows its names and its
// authority, and a new call of another length shifts no password.
func (d *draws) draw(name string, original reflect.Value, arguments []reflect.Value) []reflect.Value {
	if d.placeholders {
		return resultsFrom(original, placeholderFor(name, original.Type().Out(0), arguments))
	}
	texts := make([]string, len(arguments))
	for i, argument := range arguments {
		texts[i] = fmt.Sprint(argument.Interface())
	}
	call := fmt.Sprintf("%s %s %s", d.template, name, manifest.Hash(texts...)[:12])
	d.calls[call]++
	key := fmt.Sprintf("%s %d", call, d.calls[call])
	d.used[key] = parent.ask(Question{Topic: Draw, Name: key})
	if len(d.used[key]) == 0 {
		results := original.Call(arguments)
		if len(results) > 1 && !results[1].IsNil() {
			return results
		}
		d.used[key] = mustEncode(results[0].Interface())
	}
	return resultsFrom(original, d.used[key])
}

// resultsFrom panics, as a template's function may, if a stored value is of another type.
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

// Certificate is a drawn one, with its key, in PEM.
type Certificate struct{ Cert, Key string }

func mustEncode(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}
