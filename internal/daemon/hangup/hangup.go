// Package hangup catches SIGHUP as early as possible. The package imports almost nothing, so Go initializes it
// before the large libraries. A SIGHUP during their initialization would otherwise end the process.
package hangup

import (
	"os"
	"os/signal"
	"syscall"
)

var signals = make(chan os.Signal, 1)

func init() { signal.Notify(signals, syscall.SIGHUP) }

// Signals returns the channel that receives SIGHUP. Signals that arrive while nobody reads the channel count as
// one.
func Signals() <-chan os.Signal { return signals }

// Release restores the default behaviour of SIGHUP, which ends the process.
func Release() { signal.Stop(signals) }
