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

// announceTemplates has each template say when it begins and ends, which the engine
// tells no function. It adds no line, so errors keep their numbers.
func announceTemplates(c *chart.Chart) {
	templates := slices.Clone(c.Templates) // two aliases of a subchart share theirs
	for i, file := range templates {
		if !strings.HasPrefix(path.Base(file.Name), "_") {
			name := path.Join(c.ChartFullPath(), file.Name)
			templates[i] = &common.File{Name: file.Name, Data: fmt.Appendf(nil, "{{beginTemplate %q}}%s{{endTemplate}}", name, file.Data)}
		}
	}
	c.Templates = templates
	for _, subchart := range c.Dependencies() {
		announceTemplates(subchart)
	}
}

// functions returns those of a template that would make two renders differ.
func functions(chartPath string, draws *draws) template.FuncMap {
	all := draws.functions()
	depth := 0 // a template may include another, as for a checksum
	all["beginTemplate"] = func(name string) string {
		if depth == 0 {
			draws.template = inSource("", name)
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
	// Sprig's own go by the order of a Go map.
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
