package manifest_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"channeld.io/channeld/pkg/manifest"
)

func TestABudgetEndsJustPastItsLimits(t *testing.T) {
	for want, test := range map[error]struct{ all, more manifest.Cost }{
		manifest.ErrTooManyValues:    {manifest.Cost{Values: manifest.MaxValues}, manifest.Cost{Values: 1}},
		manifest.ErrTooMuchExpansion: {manifest.Cost{Expansion: manifest.MaxExpansion}, manifest.Cost{Expansion: 1}},
	} {
		var budget manifest.Budget
		if err := budget.Spend(test.all); err != nil {
			t.Errorf("at the limit: %v", err)
		}
		if err := budget.Spend(test.more); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestAFileIsChargedToWhatIsLeftOfTheBudget(t *testing.T) {
	aliased := second + "data: {a: &a " + strings.Repeat("x", 100) + ", b: *a, c: *a}"
	for name, test := range map[string]struct {
		spent manifest.Cost
		text  string
		want  error
	}{
		"values that fit":    {manifest.Cost{Values: manifest.MaxValues - 100}, second, nil},
		"too many values":    {manifest.Cost{Values: manifest.MaxValues - 5}, second, manifest.ErrTooManyValues},
		"too many in JSON":   {manifest.Cost{Values: manifest.MaxValues - 5}, secondJSON, manifest.ErrTooManyValues},
		"aliases that fit":   {manifest.Cost{Expansion: manifest.MaxExpansion - 300}, aliased, nil},
		"each alias counts":  {manifest.Cost{Expansion: manifest.MaxExpansion - 199}, aliased, manifest.ErrTooMuchExpansion},
		"plain text is free": {manifest.Cost{Expansion: manifest.MaxExpansion}, first, nil},
	} {
		t.Run(name, func(t *testing.T) {
			var budget manifest.Budget
			if err := budget.Spend(test.spent); err != nil {
				t.Fatal(err)
			}
			objects, err := manifest.Reader{Spend: budget.Spend}.Parse("a.yaml", []byte(test.text))
			if !errors.Is(err, test.want) || (len(objects) == 1) != (test.want == nil) {
				t.Errorf("got %d objects and %v, want %v", len(objects), err, test.want)
			}
		})
	}
}

func TestADocumentOfTooManyValuesIsRefused(t *testing.T) {
	for _, text := range []string{
		"[" + strings.Repeat("0,", manifest.MaxDocumentValues) + "0]", strings.Repeat("- 0\n", manifest.MaxDocumentValues),
	} {
		_, err := manifest.Parse("a.yaml", []byte(second+"list:\n "+text))
		if !strings.Contains(fmt.Sprint(err), "limit of 2 million values") {
			t.Errorf("%.10q gives %v", text, err)
		}
	}
}

func TestAnAliasInsideItsOwnAnchorIsAnError(t *testing.T) {
	for _, text := range []string{
		"data: &loop {<<: *loop}",
		"data: &loop {<<: [{a: b}, *loop]}",
		"data: &loop {a: b, a: c, <<: *loop}",
		"data: &loop {*loop : a}",
		"data: &outer {a: &inner {b: *outer}, c: *inner}",
	} {
		_, err := manifest.Parse("a.yaml", []byte(second+text))
		if !strings.Contains(fmt.Sprint(err), "a.yaml:5: an alias is used inside its own anchor") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}
