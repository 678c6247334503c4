package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/pkg/manifest"
)

// percentage is a flag that takes 50 or 50%.
type percentage struct{ value *int }

func (p percentage) String() string { return strconv.Itoa(*p.value) + "%" }
func (percentage) Type() string     { return "percentage" }

func (p percentage) Set(text string) (err error) {
	*p.value, err = strconv.Atoi(strings.TrimSuffix(text, "%"))
	if err != nil || *p.value < 0 || *p.value > 100 {
		return errors.New("use a whole percentage from 0% to 100%")
	}
	return nil
}

// duration is a flag that refuses a time shorter than its field least.
type duration struct {
	value *time.Duration
	least time.Duration
}

func (d duration) String() string { return d.value.String() }
func (duration) Type() string     { return "duration" }

func (d duration) Set(text string) (err error) {
	*d.value, err = time.ParseDuration(text)
	if err != nil || *d.value < d.least {
		return fmt.Errorf("use a time in s, m or h, such as 90s or 48h, of at least %s", d.least)
	}
	return nil
}

func addDuration(flags *pflag.FlagSet, value *time.Duration, name string, initial, least time.Duration, help string) {
	*value = initial
	flags.Var(duration{value, least}, name, help)
}

func addTimeout(flags *pflag.FlagSet, value *time.Duration, help string) {
	addDuration(flags, value, "timeout", 5*time.Minute, time.Millisecond, help)
}

// format is the flag -o. The name is empty for the default output, which is for people to read.
type format struct {
	name  string
	legal []string
}

func (f *format) String() string { return f.name }
func (*format) Type() string     { return "format" }

func (f *format) Set(text string) error {
	f.name = text
	if !slices.Contains(f.legal, text) {
		return errors.New("use " + strings.Join(f.legal, " or "))
	}
	return nil
}

// addTo adds the flag to a command. The flag takes json, yaml and the formats in more.
func (f *format) addTo(command *cobra.Command, help string, more ...string) {
	f.legal = append([]string{"json", "yaml"}, more...)
	command.Flags().VarP(f, "output", "o", help)
	complete := cobra.FixedCompletions(f.legal, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(command.RegisterFlagCompletionFunc("output", complete))
}

func encode[T any](f format, value T) ([]byte, error) {
	encoded, err := json.MarshalIndent(value, "", "  ")
	encoded = manifest.EscapeControls(encoded)
	if err == nil && f.name == "yaml" {
		return yaml.JSONToYAML(encoded)
	}
	return append(encoded, '\n'), err
}
