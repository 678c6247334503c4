package record

import "testing"

func TestTheMostImportantConditionDecidesThePhase(t *testing.T) {
	// Each row adds its condition to the conditions of all rows above it, and must win over them.
	var conditions Conditions
	for _, test := range []struct {
		name string
		set  func(*Conditions)
		want Phase
	}{
		{"no condition", func(*Conditions) {}, Applied},
		{"health is known", func(c *Conditions) { c.HealthKnown = true }, Ready},
		{"an object is unready", func(c *Conditions) { c.Unready = true }, Progressing},
		{"an object has failed for good", func(c *Conditions) { c.Degraded = true }, Degraded},
		{"the objects are suspended", func(c *Conditions) { c.ObjectsSuspended = true }, Suspended},
		{"an object is not applied yet", func(c *Conditions) { c.Waiting = true }, Waiting},
		{"a hook has failed", func(c *Conditions) { c.HookFailed = true }, Degraded},
		{"the addon is skipped", func(c *Conditions) { c.Skipped = true }, Skipped},
		{"the addon has left the source", func(c *Conditions) { c.Left = true }, Leaving},
		{"the addon has failed", func(c *Conditions) { c.Failed = true }, Failed},
		{"the addon is rolled back", func(c *Conditions) { c.RolledBack = true }, RolledBack},
		{"the addon is suspended", func(c *Conditions) { c.Suspended = true }, Suspended},
	} {
		var alone Conditions
		test.set(&alone)
		if got := alone.Phase(); got != test.want {
			t.Errorf("%s, alone: got %s, want %s", test.name, got, test.want)
		}
		test.set(&conditions)
		if got := conditions.Phase(); got != test.want {
			t.Errorf("%s, with all less important conditions: got %s, want %s", test.name, got, test.want)
		}
	}
}
