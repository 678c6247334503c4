package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
)

var update = flag.Bool("update", false, "write the command reference")

const referenceFile = "../../docs/commands.md"

func commands(command *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{command}
	for _, child := range command.Commands() {
		if command.Name() != "completion" {
			all = append(all, commands(child)...)
		}
	}
	return all
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, command := range commands(newRoot()) {
		if !strings.Contains(command.Example, command.CommandPath()) {
			t.Errorf("%s has no example", command.CommandPath())
		}
	}
}

func TestTheReferenceIsWhatTheFlagsSay(t *testing.T) {
	var page strings.Builder
	page.WriteString("# Commands\n\nGenerated from the flags by `make reference`.\n")
	for _, command := range commands(newRoot()) {
		if command.HasParent() && command.HasSubCommands() && command.Name() != "completion" {
			continue
		}
		about := command.Long
		if about == "" {
			about = command.Short + "."
		}
		fmt.Fprintf(&page, "\n## %s\n\n%s\n\n```\n%s\n\nExamples:\n%s\n",
			command.CommandPath(), strings.TrimSpace(about), command.UseLine(), command.Example)
		if flags, title := command.LocalFlags().FlagUsagesWrapped(110), "Flags"; flags != "" {
			if !command.HasParent() {
				title = "Flags of every command"
			}
			fmt.Fprintf(&page, "\n%s:\n%s", title, flags)
		}
		page.WriteString("```\n")
	}
	if *update {
		if err := os.WriteFile(referenceFile, []byte(page.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	written, err := os.ReadFile(referenceFile)
	if diff := cmp.Diff(string(written), page.String()); err != nil || diff != "" {
		t.Errorf("run make reference: %v\n%s", err, diff)
	}
}
