package record

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// encoder writes a state as a JSON string, ready to go into a patch. The record
// of a large channel has up to a megabyte, and is written whenever one addon
// becomes ready, so the encoder remembers the parts that have not changed.
type encoder struct {
	addons   map[*Addon]fragment
	problems map[shortProblem]fragment
}

// fragment is a piece of JSON, escaped to stand inside a JSON string.
type fragment struct {
	escaped string
	size    int // before escaping
}

type shortProblem struct {
	Problem
	length int
}

// escaper escapes JSON text for use inside a JSON string. JSON text has no other character that needs escaping.
var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func fragmentOf(text string) fragment { return fragment{escaper.Replace(text), len(text)} }

// marshal encodes the record's own types. It fails only for a time outside the years 0 to 9999.
func marshal[T any](value T) (string, error) {
	var text bytes.Buffer
	writer := json.NewEncoder(&text)
	writer.SetEscapeHTML(false)
	err := writer.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}

// appendState appends the state as the content of a JSON string, without the quotes. If the record would be too large,
// appendState first shortens the problems, then leaves out the last problems, and then the oldest history.
func (e *encoder) appendState(buffer []byte, state State) ([]byte, error) {
	if e.addons == nil || len(e.addons) > 2*len(state.Addons) {
		e.addons = map[*Addon]fragment{}
	}
	if e.problems == nil || len(e.problems) > 8*len(state.Problems) {
		e.problems = map[shortProblem]fragment{}
	}
	frame := state
	frame.Addons, frame.Problems, frame.Omitted = map[string]*Addon{}, nil, 0
	text, err := marshal(frame)
	if err != nil {
		return nil, err
	}
	const noAddons = `"addons":{`
	head, tail, _ := strings.Cut(text, noAddons)
	w := fragmentWriter{buffer: buffer}
	w.text(head + noAddons)
	if err := e.writeAddons(&w, state.Addons); err != nil {
		return nil, err
	}
	w.text(strings.TrimSuffix(tail, "}"))

	count, length := min(len(state.Problems), MaxProblems), LongReason
	for {
		whole := w
		e.writeProblems(&whole, state.Problems[:count], length, state.Omitted+len(state.Problems)-count)
		switch {
		case whole.size <= maxSize:
			return whole.buffer, nil
		case count == 0 && len(state.History) > 0:
			state.History = state.History[:len(state.History)/2]
			return e.appendState(buffer, state)
		case count == 0:
			return nil, ErrTooLarge
		case length > shortReason:
			length /= 2
		default:
			count /= 2
		}
	}
}

func (e *encoder) writeAddons(w *fragmentWriter, addons map[string]*Addon) error {
	for i, label := range slices.Sorted(maps.Keys(addons)) {
		addon := addons[label]
		if _, known := e.addons[addon]; !known {
			text, err := marshal(map[string]*Addon{label: addon})
			if err != nil {
				return err
			}
			e.addons[addon] = fragmentOf(text[1 : len(text)-1])
		}
		if i > 0 {
			w.text(",")
		}
		w.fragment(e.addons[addon])
	}
	return nil
}

func (e *encoder) writeProblems(w *fragmentWriter, problems []Problem, length, omitted int) {
	separator := `,"problems":[`
	for _, problem := range problems {
		key := shortProblem{problem, length}
		encoded, known := e.problems[key]
		if !known {
			problem.Reason = Shorten(problem.Reason, length)
			text, _ := marshal(problem) // A struct of strings always encodes.
			encoded = fragmentOf(text)
			e.problems[key] = encoded
		}
		w.text(separator)
		w.fragment(encoded)
		separator = ","
	}
	if len(problems) > 0 {
		w.text("]")
	}
	if omitted > 0 {
		w.text(`,"omitted":` + strconv.Itoa(omitted))
	}
	w.text("}\n")
}

type fragmentWriter struct {
	buffer []byte
	size   int
}

func (w *fragmentWriter) text(text string) { w.fragment(fragmentOf(text)) }

func (w *fragmentWriter) fragment(f fragment) {
	w.buffer = append(w.buffer, f.escaped...)
	w.size += f.size
}
