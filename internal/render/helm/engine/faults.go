package engine

import (
	"path"
	"regexp"
	"strings"
)

// templatePlace matches how each of the engine's errors begins.
var templatePlace = regexp.MustCompile(
	`^(?:(?:parse|execution) error (?:at|in) \(|template: )?([^\s:()]+/[^\s:()]+)(:\d+)?(?::\d+)?\)?:?\s*`)

func templateFault(chartPath string, err error) Fault {
	text := strings.Join(strings.Fields(err.Error()), " ")
	match := templatePlace.FindStringSubmatch(text)
	if match == nil {
		return Fault{*parent.template.Load(), text}
	}
	return Fault{inSource(chartPath, match[1]) + match[2], text[len(match[0]):]}
}

var schemaLine = regexp.MustCompile(`(?m)^\s*- at '([^':]*)': (.*)$`)

// schemaFaults puts the path of each invalid value into the Fault's Place, because the place is
// shown even when the message is masked.
func schemaFaults(chartPath string, err error) (faults []Fault) {
	file := path.Join(chartPath, "values.schema.json")
	for _, match := range schemaLine.FindAllStringSubmatch(err.Error(), -1) {
		place := file + ", at the top of the values"
		if match[1] != "" {
			place = file + ", at the value " + strings.ReplaceAll(match[1][1:], "/", ".")
		}
		faults = append(faults, Fault{place, match[2]})
	}
	if len(faults) == 0 {
		return []Fault{{file, strings.Join(strings.Fields(err.Error()), " ")}}
	}
	return faults
}
