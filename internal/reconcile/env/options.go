package env

import (
	"time"

	"channeld.io/channeld/internal/render/helm"
)

// Mode says whether the cluster is changed.
type Mode int

// The modes.
const (
	// Write changes the cluster.
	Write Mode = iota
	// DryRun has the API server try each apply, which takes the right to write.
	DryRun
	// ReadOnly lays each manifest over the live object without the server's help.
	ReadOnly
)

// Options are the settings of one channel.
type Options struct {
	Channel string
	// Named is set if the user gave the channel's name, and so means this source for that channel.
	Named          bool
	StateNamespace string
	// Namespace is where objects go that name no namespace. If it is empty, the recorded namespace is used.
	Namespace string
	Mode      Mode
	// Variables says where the values of variables come from. It is empty if variables are off.
	Variables []string
	// NoVariables says that variables are off on purpose, though the channel has had some.
	NoVariables bool
	// Rendering is the cluster as charts see it.
	Rendering *helm.Cluster

	// Adopt takes objects from other channels, Helm releases and Argo CD applications.
	Adopt bool
	// PruneLimit is the percentage of the channel that may be deleted at once.
	PruneLimit int
	// PruneDelay is how long an object must have been missing from the source before it is deleted.
	PruneDelay time.Duration
	// RollbackAfter is the length of a trial, for the addons that do not set one.
	RollbackAfter time.Duration
	// AllowMassPrune lifts some of the brakes.
	AllowMassPrune bool

	// Watch keeps the live objects, their health and the record current between passes.
	Watch bool
	// DiagnoseAfter is how long a workload may be unready before its Pods are read.
	DiagnoseAfter time.Duration
	// Progress, if set, is told of each finished write, from any goroutine.
	Progress func(step string, done, total int)
}

// Writes reports whether the cluster is changed.
func (o Options) Writes() bool { return o.Mode == Write }

// ShowProgress tells Progress, if that is set, how far a step has come.
func (o Options) ShowProgress(step string, done, total int) {
	if o.Progress != nil {
		o.Progress(step, done, total)
	}
}
