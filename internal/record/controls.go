package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/pkg/manifest"
)

// Control is the key of an annotation on the record.
type Control string

// The controls. Pruning and Suspend can be set for the channel or for one addon. Retry and RollBack can be set only
// for one addon. See Control.For.
const (
	Pruning    Control = "channeld.io/pruning"
	PruneKinds Control = "channeld.io/prune-kinds"
	Approve    Control = "channeld.io/approve"
	Suspend    Control = "channeld.io/suspend"
	Resync     Control = "channeld.io/resync"
	// PollRequest asks the leader to poll the source. A standby replica sets it when it receives a webhook.
	PollRequest Control = "channeld.io/look"
	Retry       Control = "channeld.io/retry"
	// RollBack holds the Kept.Content to go back to. Because it names the target, a crash cannot make an addon go back
	// twice.
	RollBack Control = "channeld.io/rollback"
)

// RegeneratePrefix is the prefix of a Retry value that also asks for a chart's generated values to be generated again.
const RegeneratePrefix = "redraw "

// The values of Pruning.
const (
	Enabled  = "enabled"
	Disabled = "disabled"
)

// For returns the control for the addon with a label, as in
// suspend.channeld.io/dns, or for the channel if the label is empty.
func (c Control) For(addon string) Control {
	if addon == "" {
		return c
	}
	domain, name, _ := strings.Cut(string(c), "/")
	return Control(name + "." + domain + "/" + addon)
}

// Suspension is the value of the Suspend control. The annotation holds "true", or this struct as JSON.
type Suspension struct {
	Until  time.Time `json:"until,omitzero"`
	Reason string    `json:"reason,omitempty"`
}

func (s Suspension) inForce(now time.Time) bool { return s.Until.IsZero() || now.Before(s.Until) }

func (s Suspension) String() string {
	text := "suspended"
	if !s.Until.IsZero() {
		text += " until " + s.Until.UTC().Format(time.RFC3339)
	}
	if s.Reason != "" {
		text += " (" + s.Reason + ")"
	}
	return text
}

// Controls are what operators have asked for. Maps are keyed by an addon's
// label, or "" for the whole channel.
type Controls struct {
	PruningDisabled    map[string]bool
	Suspensions        map[string]Suspension
	Retries, Rollbacks map[string]string
	// Kinds, if not empty, are the only kinds that are pruned.
	Kinds    []schema.GroupKind
	Approved string
	Resync   string
	// Invalid describes the controls that cannot be understood. Pruning is paused while there is any such control.
	Invalid []string
}

// ParseControls reads the annotations of a record.
func ParseControls(annotations map[string]string) Controls {
	c := Controls{
		PruningDisabled: map[string]bool{},
		Suspensions:     map[string]Suspension{},
		Retries:         map[string]string{},
		Rollbacks:       map[string]string{},
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		control, addon := Control(key), ""
		if name, label, scoped := strings.Cut(key, ".channeld.io/"); scoped {
			control, addon = Control("channeld.io/"+name), label
		} else if !strings.HasPrefix(key, "channeld.io/") {
			continue
		}
		if err := c.set(control, addon, annotations[key]); err != nil {
			value := Shorten(annotations[key], shortReason)
			c.Invalid = append(c.Invalid, fmt.Sprintf("annotation %s=%q on the record: %v", key, value, err))
		}
	}
	return c
}

var (
	holdSyntax = regexp.MustCompile(`^[0-9a-f]{12}$`)
	kindSyntax = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*(\.[a-z0-9.-]+)?$`)
)

func (c *Controls) set(control Control, addon, value string) error {
	switch {
	case control == Pruning:
		if value != Enabled && value != Disabled {
			return errors.New("use " + Enabled + " or " + Disabled)
		}
		c.PruningDisabled[addon] = value == Disabled
	case control == Suspend:
		return c.suspend(addon, value)
	case control == Retry && addon != "":
		c.Retries[addon] = value
	case control == RollBack && addon != "":
		c.Rollbacks[addon] = value
	case addon != "":
		return errors.New("there is no such control for an addon")
	case control == PruneKinds:
		kinds := manifest.SplitList(value)
		if len(kinds) == 0 || slices.ContainsFunc(kinds, func(kind string) bool { return !kindSyntax.MatchString(kind) }) {
			return errors.New("list kinds as in ConfigMap,Deployment.apps")
		}
		for _, kind := range kinds {
			c.Kinds = append(c.Kinds, schema.ParseGroupKind(kind))
		}
	case control == Approve:
		if !holdSyntax.MatchString(value) {
			return errors.New("give the hold that channeld status prints")
		}
		c.Approved = value
	case control == Resync:
		c.Resync = Shorten(value, shortReason)
	case control == PollRequest: // Any value is valid. Only a change of the value matters.
	default:
		return errors.New("there is no such control")
	}
	return nil
}

func (c *Controls) suspend(addon, value string) error {
	var suspension Suspension
	decoder := json.NewDecoder(strings.NewReader(value))
	decoder.DisallowUnknownFields()
	switch {
	case value == "false":
		return nil
	case value != "true" && (!strings.HasPrefix(value, "{") || decoder.Decode(&suspension) != nil):
		return errors.New(`use true, false or {"until":"2030-01-01T00:00:00Z","reason":"..."}`)
	}
	c.Suspensions[addon] = suspension
	return nil
}

// Suspended returns the suspension that is in force for an addon, and false if the addon is not suspended.
func (c Controls) Suspended(addon string, now time.Time) (Suspension, bool) {
	for _, key := range []string{"", addon} {
		if suspension, set := c.Suspensions[key]; set && suspension.inForce(now) {
			return suspension, true
		}
	}
	return Suspension{}, false
}

// NextExpiry returns when a suspension next ends by itself, or zero.
func (c Controls) NextExpiry(now time.Time) (next time.Time) {
	for _, suspension := range c.Suspensions {
		if suspension.Until.After(now) && (next.IsZero() || suspension.Until.Before(next)) {
			next = suspension.Until
		}
	}
	return next
}

// Describe returns a line for each control that is in force or is invalid.
func (c Controls) Describe(state *State, now time.Time) []string {
	subject := func(label string) string {
		if label == "" {
			return "the channel"
		}
		return "addon " + state.NameOf(label)
	}
	lines := []string{}
	for label, suspension := range c.Suspensions {
		if suspension.inForce(now) {
			lines = append(lines, subject(label)+" is "+suspension.String())
		}
	}
	for label, disabled := range c.PruningDisabled {
		if disabled {
			lines = append(lines, "pruning is disabled for "+subject(label))
		}
	}
	if len(c.Kinds) > 0 {
		lines = append(lines, "pruning is limited to "+JoinKinds(c.Kinds))
	}
	for _, invalid := range c.Invalid {
		lines = append(lines, "pruning is paused: "+invalid)
	}
	slices.Sort(lines)
	return lines
}

// JoinKinds returns the value of PruneKinds for some kinds.
func JoinKinds(kinds []schema.GroupKind) string {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = kind.String()
	}
	return strings.Join(names, ",")
}
