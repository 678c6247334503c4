package record

// Phase is an addon's state in a word.
type Phase string

// The phases.
const (
	Ready       Phase = "Ready"       // applied and healthy
	Applied     Phase = "Applied"     // applied by a sync that did not check health
	Progressing Phase = "Progressing" // applied, and not healthy yet
	Degraded    Phase = "Degraded"    // applied, and something has failed for good
	Waiting     Phase = "Waiting"     // not wholly applied, with nothing wrong
	Failed      Phase = "Failed"      // does not load, or cannot be applied
	Suspended   Phase = "Suspended"   // left alone at an operator's request
	Skipped     Phase = "Skipped"     // not meant for this version of Kubernetes
	Leaving     Phase = "Leaving"     // no longer in the source, and some objects remain
	RolledBack  Phase = "RolledBack"  // runs a good content in place of the source's
	Gone        Phase = "Gone"        // removed; only the history and notifications use this phase
)

// IsBad reports whether an addon in the phase needs a person's attention.
func (p Phase) IsBad() bool { return p == Failed || p == Degraded || p == RolledBack }

// IsApplied reports whether an addon in the phase has all of its objects, so that only their health is in question.
func (p Phase) IsApplied() bool {
	return p == Ready || p == Applied || p == Progressing || p == Degraded
}

// Conditions are the facts from which an addon's phase follows.
type Conditions struct {
	// Suspended is set if an operator has suspended the addon, and ObjectsSuspended if only its objects are left alone.
	Suspended, ObjectsSuspended bool
	RolledBack                  bool
	Failed                      bool
	Left                        bool
	Skipped                     bool
	HookFailed                  bool
	// Waiting is set if some object has yet to be applied.
	Waiting bool
	// Degraded is set if some object has failed for good, and Unready if some object is not healthy yet.
	Degraded, Unready bool
	// HealthKnown is set if the objects' health has been checked.
	HealthKnown bool
}

// Phase returns the phase of the most important condition. This is the only place that decides an addon's phase.
func (c Conditions) Phase() Phase {
	switch {
	case c.Suspended:
		return Suspended
	case c.RolledBack:
		return RolledBack
	case c.Failed:
		return Failed
	case c.Left:
		return Leaving
	case c.Skipped:
		return Skipped
	case c.HookFailed:
		return Degraded
	case c.Waiting:
		return Waiting
	case c.ObjectsSuspended:
		return Suspended
	case c.Degraded:
		return Degraded
	case c.Unready:
		return Progressing
	case c.HealthKnown:
		return Ready
	}
	return Applied
}

// CurrentPhase returns the addon's phase for a reader of the record. The recorded phase may be out of date, because a
// suspension begins and ends before any pass has recorded it.
func (a *Addon) CurrentPhase(suspended bool) Phase {
	if suspended || a.Phase == Suspended || a.Phase == "" {
		return Conditions{Suspended: suspended, Waiting: true}.Phase()
	}
	return a.Phase
}
