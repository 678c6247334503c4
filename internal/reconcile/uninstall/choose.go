package uninstall

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"channeld.io/channeld/internal/record"
)

// Choice names the addons to remove. One of its fields is set.
type Choice struct {
	Addons   []string
	Selector labels.Selector
	All      bool
}

// labelsIn returns the labels of the chosen addons. The result is nil only if there is an error.
func (c Choice) labelsIn(state *record.State, channel string) ([]string, error) {
	chosen := []string{}
	for _, name := range c.Addons {
		label, err := state.Find(name)
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, label)
	}
	for _, label := range slices.Sorted(maps.Keys(state.Addons)) {
		if c.All || c.Selector != nil && c.Selector.Matches(labels.Set(state.Addons[label].Selector)) {
			chosen = append(chosen, label)
		}
	}
	if c.Selector != nil && len(chosen) == 0 {
		return nil, fmt.Errorf("no addon of channel %q has a selector that matches %q", channel, c.Selector)
	}
	return chosen, nil
}

// checkDaemon refuses to remove what a running daemon would put back.
func (c Choice) checkDaemon(daemon string, state *record.State, chosen []string) error {
	if daemon == "" {
		return nil
	}
	if c.All {
		return fmt.Errorf("%s is running this channel and would put everything back: stop it first", daemon)
	}
	for _, label := range chosen {
		if addon := state.Addons[label]; addon != nil && !addon.Left {
			const advice = "remove the addon from the source, or stop the daemon"
			return fmt.Errorf("%s still declares addon %s and would put it back: %s", daemon, addon.Name, advice)
		}
	}
	return nil
}
