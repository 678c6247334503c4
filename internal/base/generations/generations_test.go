package generations

import (
	"maps"
	"slices"
	"testing"
)

func TestAnEntryIsForgottenAfterAGenerationWithoutUse(t *testing.T) {
	var m Map[string, int]
	m.Put("used", 1)
	m.Put("unused", 2)
	if forgotten := m.Age(); len(forgotten) > 0 {
		t.Fatalf("the first generation forgets %v", forgotten)
	}
	if value, found := m.Get("used"); !found || value != 1 || m.Used() != 1 {
		t.Fatalf("got %d, %t, with %d entries used", value, found, m.Used())
	}
	if values := slices.Sorted(m.Values()); !slices.Equal(values, []int{1, 2}) {
		t.Fatalf("the values are %v", values)
	}
	if forgotten := m.Age(); !maps.Equal(forgotten, map[string]int{"unused": 2}) {
		t.Fatalf("the second generation forgets %v", forgotten)
	}
	if _, found := m.Get("unused"); found {
		t.Fatal("a forgotten entry is found")
	}
}
