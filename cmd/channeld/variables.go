package main

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// variableFlags are --var and --vars-from. The method variables checks them, because an error from the flag parser
// would quote the value, which may be secret.
type variableFlags struct {
	values, from []string
}

func (v *variableFlags) addTo(flags *pflag.FlagSet) {
	flags.StringArrayVar(&v.values, "var", nil, "substitute ${NAME} in the source, given as `NAME=VALUE`; repeatable")
	flags.StringArrayVar(&v.from, "vars-from", nil, "read variables from a `place`: "+
		"a file, configmap/NAMESPACE/NAME or secret/NAMESPACE/NAME; repeatable, and the later wins")
}

// variables returns nil if neither flag is given, which turns substitution off.
func (v *variableFlags) variables() (*spec.Variables, error) {
	if len(v.values)+len(v.from) == 0 {
		return nil, nil
	}
	variables := &spec.Variables{Values: map[string]string{}}
	for _, pair := range v.values {
		name, value, isPair := strings.Cut(pair, "=")
		if !isPair || !substitute.IsName(name) {
			return nil, errors.New("--var takes NAME=VALUE, with a name of letters, digits and _")
		}
		variables.Values[name] = value
	}
	for _, place := range v.from {
		source, err := variableSource(place)
		if err != nil {
			return nil, fmt.Errorf("--vars-from %q: %w", place, err)
		}
		variables.From = append(variables.From, source)
	}
	return variables, nil
}

func variableSource(place string) (spec.VariableSource, error) {
	parts := strings.Split(place, "/")
	kinds := map[string]schema.GroupKind{"configmap": manifest.ConfigMap, "secret": manifest.Secret}
	kind := kinds[strings.ToLower(parts[0])]
	switch {
	case place == "":
		return spec.VariableSource{}, errors.New("name a file, configmap/NAMESPACE/NAME or secret/NAMESPACE/NAME")
	case kind.Empty():
		file, err := filepath.Abs(place)
		return spec.VariableSource{File: file}, err
	case len(parts) != 3 || slices.Contains(parts, ""):
		return spec.VariableSource{}, fmt.Errorf("write %s/NAMESPACE/NAME, or ./%s for a file", parts[0], place)
	}
	return spec.VariableSource{Object: manifest.NewID(kind, parts[1], parts[2])}, nil
}

// origins returns the flags that the variables come from, without the variables' values.
func origins(variables *spec.Variables) (flags []string) {
	if variables == nil {
		return nil
	}
	for _, source := range variables.From {
		flags = append(flags, "--vars-from "+source.String())
	}
	for _, name := range slices.Sorted(maps.Keys(variables.Values)) {
		flags = append(flags, "--var "+name+"=…")
	}
	return flags
}
