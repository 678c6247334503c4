package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Format is the version of the record that this channeld writes.
const Format = 1

// The keys of the ConfigMap.
const (
	formatKey = "format"
	stateKey  = "state"
	// serialKey counts the writes. Each write tests that the serial is still what it last saw. So a delayed write, or a
	// write from a replica that has lost the Lease, changes nothing.
	serialKey = "serial"
)

const (
	// maxSize leaves room under a ConfigMap's 1 MiB.
	maxSize = 1_000_000
	// statusPerAddon is the room for an addon's revision, digests and counts, which are added after its objects are
	// applied. statusReserve is the room that is always kept for problems.
	statusPerAddon = 250
	statusReserve  = 50_000

	// MaxProblems is the largest number of problems that the record holds.
	MaxProblems = 1200
	// LongReason is how many bytes of a problem's text the record keeps.
	LongReason  = 1000
	shortReason = 120
)

// ErrTooLarge refuses a channel whose record would outgrow its ConfigMap.
var ErrTooLarge = errors.New("the record would outgrow the 1 MiB of its ConfigMap: " +
	"split the channel, or use fewer prune entries")

// errDamaged marks a record that cannot be trusted. Such a record is treated as missing.
var errDamaged = errors.New("the record is damaged")

func decode(data map[string]string) (*State, error) {
	format, err := strconv.Atoi(strings.TrimSpace(data[formatKey]))
	if err == nil && format > Format {
		return nil, fmt.Errorf("it has format %d, and this channeld reads up to %d: upgrade channeld", format, Format)
	}
	state := &State{}
	if format != Format || json.Unmarshal([]byte(data[stateKey]), state) != nil || state.Addons == nil {
		return nil, errDamaged
	}
	for label, addon := range state.Addons {
		if addon == nil || label == "" || len(validation.IsValidLabelValue(label)) > 0 {
			return nil, errDamaged
		}
		if r := addon.Rollback; r.IsBack() && !slices.Contains(r.Good, r.Back.To) {
			return nil, errDamaged
		}
		for _, rule := range addon.Prune.Rules(label) {
			if rule.Validate() != nil {
				return nil, errDamaged
			}
		}
	}
	return state, nil
}

// CheckSize returns ErrTooLarge unless the state will still fit into the record after a pass has added its results.
func (s *State) CheckSize() error {
	bare := *s
	bare.Problems, bare.History = nil, nil
	text, err := marshal(bare)
	size := len(text) + statusReserve
	for _, addon := range s.Addons {
		if addon.Digest == "" {
			size += statusPerAddon
		}
	}
	if err == nil && size > maxSize {
		return ErrTooLarge
	}
	return err
}

// Shorten cuts text to about limit bytes. It takes out the middle, because a message names its subject first and the
// remedy last.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	const gap = " ... "
	head := (limit - len(gap)) * 2 / 3
	return strings.ToValidUTF8(text[:head]+gap+text[len(text)-(limit-len(gap)-head):], "")
}
