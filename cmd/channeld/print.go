package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"channeld.io/channeld/internal/base/printable"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
)

// colour is the parameter of an ANSI escape.
type colour string

const (
	plain  colour = "39"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

var actionColours = map[result.Action]colour{
	result.Created: green, result.Adopted: green, result.Updated: cyan, result.Repaired: cyan, result.Recreated: cyan,
	result.Released: cyan, result.Deleted: red, result.Failed: red, result.Degraded: red, result.RolledBack: red,
	result.Held: yellow, result.Waiting: yellow, result.Pending: yellow,
	result.Terminating: yellow, result.Unready: yellow,
}

// printer writes results to stdout, and progress to stderr if that is a terminal.
type printer struct {
	*bufio.Writer
	*progressBar
	coloured bool
	// previewing is set if the outcomes are only what would happen.
	previewing bool
}

func newPrinter() *printer {
	capable := os.Getenv("TERM") != "dumb"
	return &printer{
		Writer:      bufio.NewWriter(os.Stdout),
		progressBar: newProgressBar(capable && term.IsTerminal(int(os.Stderr.Fd()))),
		coloured:    capable && term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "",
	}
}

func (p *printer) flush() {
	p.clear()
	_ = p.Flush() // If the output is closed, the error cannot be shown either.
}

func (p *printer) paint(c colour, text string) string {
	if !p.coloured || c == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

func (p *printer) phase(phase record.Phase) string {
	return p.paint(cmp.Or(phaseColours[phase], plain), printable.Line(string(phase)))
}

func printEncoded[T any](p *printer, output format, value T) error {
	p.clear()
	text, err := encode(output, value)
	fmt.Fprintf(p, "%s", text)
	return err
}

// line prints exactly one line. It escapes line breaks and control characters in the arguments.
func (p *printer) line(format string, args ...any) {
	p.clear()
	fmt.Fprintln(p, printable.Line(fmt.Sprintf(format, args...)))
}

func (p *printer) outcome(action result.Action, text string) {
	p.clear()
	label := printable.Line(string(action)) + ":"
	if p.previewing && action.Changes() {
		label = "would be " + label
	}
	fmt.Fprintln(p, p.paint(actionColours[action], label), printable.Line(text))
}

// printResult prints a line for each outcome, and then a summary that counts the outcomes.
func (a *app) printResult(channel string, r *result.Result) {
	heading := "channel " + channel
	if channel == "" {
		heading = "the source"
	}
	if r.Revision != "" {
		heading += fmt.Sprintf(" at %.12s", r.Revision)
	}
	if a.out.previewing {
		heading += " would have"
	}
	for _, outcome := range r.Outcomes {
		a.out.outcome(outcome.Action, outcome.String())
	}
	if r.Err == nil || len(r.Outcomes) > 0 {
		a.out.line("%s: %s", heading, r.Summary())
	}
	if !a.out.previewing {
		a.printHold(channel, r.Hold, r.Count(result.Failed) > 0)
	}
}

func (a *app) printHold(channel, hold string, failing bool) {
	advice := "If the objects that brakes hold should go, run"
	if failing {
		advice = "Fix what has failed first. Only if the objects that brakes hold should go regardless, run"
	}
	if hold != "" {
		a.out.line("%s: %s", advice, a.commandFor(channel, "prune approve "+hold))
	}
}

func (p *printer) diff(text string) {
	colours := map[byte]colour{'+': green, '-': red, '@': cyan}
	p.clear()
	for line := range strings.Lines(text) {
		fmt.Fprintln(p, p.paint(colours[line[0]], printable.Lines(strings.TrimSuffix(line, "\n"))))
	}
}

// exitFor returns the error, and so the exit code, for a result.
func exitFor(r *result.Result) error {
	failed, waiting, held := r.Count(result.Failed), r.Count(result.Waiting), r.Count(result.Held)
	isBadContent := func(o result.Outcome) bool { return o.Action == result.Degraded && o.Object.Name == "" }
	switch {
	case r.Err != nil:
		return r.Err
	case failed > 0:
		return fmt.Errorf("%s", count(failed, "failure"))
	case r.Count(result.RolledBack) > 0:
		return fmt.Errorf("%s rolled back", count(r.Count(result.RolledBack), "addon"))
	case slices.ContainsFunc(r.Outcomes, isBadContent):
		return errors.New("a bad content has not been rolled back")
	case result.FailedHooks(r.Outcomes) > 0:
		return fmt.Errorf("%s failed", count(result.FailedHooks(r.Outcomes), "hook"))
	case waiting > 0:
		return fmt.Errorf("%s not applied yet", count(waiting, "object"))
	case held > 0:
		return &exit{exitHeld, fmt.Errorf("%s held", count(held, "delete"))}
	}
	return nil
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
