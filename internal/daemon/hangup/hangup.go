// Package hangup catches SIGHUP from the first instant. It imports next to
// nothing, so it is initialised ahead of the libraries that take their time,
// during which the signal would otherwise end the process.
package hangup

import (
	"os"
	"os/signal"
	"syscall"
)

var signals = make(chan os.Signal, 1)

func init() { signal.Notify(signals, syscall.SIGHUP) }

// Signals receives SIGHUP. Any number that arrive while nobody listens count as one.
func Signals() <-chan os.Signal { return signals }

// Release gives SIGHUP its usual meaning back.
func Release() { signal.Stop(signals) }
