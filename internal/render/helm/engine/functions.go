package engine

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// announceTemplates makes each template report when it begins and ends, because Helm's engine does
// not tell a function which template calls it. No line is added, so errors keep their line numbers.
func announceTemplates(c *chart.Chart) {
	templates := slices.Clone(c.Templates) // Two aliases of a subchart share one list of templates.
	for i, file := range templates {
		if !strings.HasPrefix(path.Base(file.Name), "_") {
			name := path.Join(c.ChartFullPath(), file.Name)
			announced := fmt.Appendf(nil, "{{beginTemplate %q}}%s{{endTemplate}}", name, file.Data)
			templates[i] = &common.File{Name: file.Name, Data: announced}
		}
	}
	c.Templates = templates
	for _, subchart := range c.Dependencies() {
		announceTemplates(subchart)
	}
}

// functions returns replacements for the template functions that would make two renders differ.
func functions(chartPath string, generator *generator) template.FuncMap {
	all := generator.functions()
	depth := 0 // A template may include another template, for example to compute a checksum.
	all["beginTemplate"] = func(name string) string {
		if depth == 0 {
			generator.template = inSource("", name)
			parent.template.Store(new(inSource(chartPath, name)))
		}
		depth++
		return ""
	}
	all["endTemplate"] = func() string {
		depth--
		return ""
	}
	all["lookup"] = lookup
	// Sprig's keys and values use the random order of a Go map.
	all["keys"] = func(dicts ...map[string]any) []string {
		keys := []string{}
		for _, dict := range dicts {
			keys = append(keys, slices.Sorted(maps.Keys(dict))...)
		}
		return keys
	}
	all["values"] = func(dict map[string]any) []any {
		values := []any{}
		for _, key := range slices.Sorted(maps.Keys(dict)) {
			values = append(values, dict[key])
		}
		return values
	}
	return all
}

func lookup(apiVersion, kind, namespace, name string) (map[string]any, error) {
	found := map[string]any{}
	data := parent.ask(Question{Topic: Lookup, APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name})
	if len(data) == 0 {
		return found, nil
	}
	err := utiljson.Unmarshal(data, &found)
	return found, err
}
