package channel_test

import (
	"context"
	"fmt"
	"testing"

	"channeld.io/channeld/pkg/channel"
)

func TestARangeThatExcludesAVersionMatchesTheRest(t *testing.T) {
	const (
		matches = "platform(a)"
		skipped = "platform(needs Kubernetes*"
		invalid = "platform() c.yaml:5: kubernetesVersion*"
	)
	cases := map[string]loadCase{}
	for versions, want := range map[string]string{
		"!=1.30":           matches,
		"!=1.35":           matches,
		"!= v1.30.x":       matches,
		"!1.30":            matches,
		"!=1.34":           skipped,
		"!=1.x":            skipped,
		"!=1.34.0":         matches,
		"!=1.34.1":         skipped,
		"!=1.30, !=1.34":   skipped,
		">=1.29 !=1.30":    matches,
		"!=1.30 <1.33":     skipped,
		"!=1.34 || 1.34.1": matches,
		"!=1.30 ||":        invalid,
		"!=":               invalid,
	} {
		entry := fmt.Sprintf("manifest: a.yaml, kubernetesVersion: %q", versions)
		cases[versions] = loadCase{tree{"c.yaml": addons(entry), "a.yaml": cm("a")}, want}
	}
	server := func(context.Context) (string, error) { return "v1.34.1", nil }
	checkLoads(t, channel.Options{KubernetesVersion: server}, cases)
}
