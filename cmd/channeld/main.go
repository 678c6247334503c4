// Channeld keeps a Kubernetes cluster's addons equal to a directory or URL of manifests.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"channeld.io/channeld/internal/base/errlist"
	"channeld.io/channeld/internal/base/printable"
	"channeld.io/channeld/internal/render/helm/engine"
)

// The exit codes. The diff command uses the same codes as kubectl diff.
const (
	exitFailed = 1
	exitUsage  = 2
	exitHeld   = 3

	exitDiffers    = 1
	exitDiffFailed = 2
)

// exit is the error of a command that has run, with its exit code. main treats any other error as a usage error.
type exit struct {
	code int
	err  error
}

func (e *exit) Error() string { return fmt.Sprint(e.err) }

// failure gives an error an exit code, unless the error already has a code.
func failure(code int, err error) error {
	if _, coded := errors.AsType[*exit](err); coded || err == nil {
		return err
	}
	return &exit{code, err}
}

func usage(format string, args ...any) error {
	return &exit{exitUsage, fmt.Errorf(format, args...)}
}

func main() {
	engine.ServeIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	command, err := newRoot().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	end, ran := errors.AsType[*exit](err)
	if !ran {
		fmt.Fprintf(stderr, "channeld: %s\nRun '%s --help' for usage.\n", printable.Lines(err.Error()), command.CommandPath())
		os.Exit(exitUsage)
	}
	for _, line := range errlist.Split(end.err) {
		complain("channeld", line.Error())
	}
	os.Exit(end.code)
}
