package phrase

import "testing"

func TestSomeCountsWhatItLeavesOut(t *testing.T) {
	for shown, want := range map[int]string{1: "a and 2 more", 2: "a, b and 1 more", 3: "a, b, c", 4: "a, b, c"} {
		if got := Some([]string{"a", "b", "c"}, shown); got != want {
			t.Errorf("with %d shown, got %q, want %q", shown, got, want)
		}
	}
}
