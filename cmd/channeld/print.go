package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"channeld.io/channeld/internal/printable"
	"channeld.io/channeld/internal/reconcile"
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

var actionColours = map[reconcile.Action]colour{
	reconcile.Created: green, reconcile.Adopted: green, reconcile.Updated: cyan, reconcile.Repaired: cyan, reconcile.Recreated: cyan,
	reconcile.Deleted: red, reconcile.Failed: red,
	reconcile.Held: yellow, reconcile.Waiting: yellow, reconcile.Pending: yellow, reconcile.Terminating: yellow, reconcile.Unready: yellow,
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
	_ = p.Flush() // there is nowhere left to tell of it
}

func (p *printer) paint(c colour, text string) string {
	if !p.coloured || c == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// line prints one line, whatever the arguments hold.
func (p *printer) line(format string, args ...any) {
	p.clear()
	fmt.Fprintln(p, printable.Line(fmt.Sprintf(format, args...)))
}

func (p *printer) outcome(action reconcile.Action, text string) {
	p.clear()
	label := printable.Line(string(action)) + ":"
	if p.previewing && action.Changes() {
		label = "would be " + label
	}
	fmt.Fprintln(p, p.paint(actionColours[action], label), printable.Line(text))
}

// printResult prints every outcome that is worth a line, and then counts them.
func (a *app) printResult(channel string, result *reconcile.Result) {
	heading := "channel " + channel
	if result.Revision != "" {
		heading += fmt.Sprintf(" at %.12s", result.Revision)
	}
	if a.out.previewing {
		heading += " would have"
	}
	for _, outcome := range result.Outcomes {
		if outcome.Action != reconcile.Unchanged {
			a.out.outcome(outcome.Action, outcome.String())
		}
	}
	if result.Err == nil || len(result.Outcomes) > 0 {
		a.out.line("%s: %s", heading, result.Summary())
	}
	if !a.out.previewing {
		a.printHold(channel, result.Hold, result.Count(reconcile.Failed) > 0)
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
func exitFor(result *reconcile.Result) error {
	switch failed, waiting, held := result.Count(reconcile.Failed), result.Count(reconcile.Waiting), result.Count(reconcile.Held); {
	case result.Err != nil:
		return result.Err
	case failed > 0:
		return fmt.Errorf("%s", count(failed, "failure"))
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
