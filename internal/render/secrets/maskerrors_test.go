package secrets

import (
	"errors"
	"fmt"
	"testing"
)

func TestNoSensitiveValuePassesThroughAnError(t *testing.T) {
	safe := Safe(errors.New("a.yaml: no key"))
	harmless := errors.New("a.yaml:1: no name")
	quoting := errors.New("a.yaml:2: hunter2 is too long")
	placeless := errors.New("hunter2 is wrong: try again")
	const masked, maskedWhole = "a.yaml:2: " + maskedMessage, "output: " + maskedMessage
	for name, test := range map[string]struct {
		err  error
		want string
	}{
		"a safe error":                    {safe, "a.yaml: no key"},
		"a safe error under a name":       {fmt.Errorf("k.yaml: %w", safe), "k.yaml: a.yaml: no key"},
		"the same with placeholders":      {harmless, "a.yaml:1: no name"},
		"a value":                         {quoting, masked},
		"joined errors, one by one":       {errors.Join(safe, errors.Join(quoting)), "a.yaml: no key\n" + masked},
		"several causes, all safe":        {fmt.Errorf("%w, %w", safe, safe), "a.yaml: no key, a.yaml: no key"},
		"several causes, the first safe":  {fmt.Errorf("%w: %w", safe, quoting), maskedWhole},
		"several causes, the last safe":   {fmt.Errorf("%w: %w", placeless, safe), maskedWhole},
		"several causes on several lines": {fmt.Errorf("two faults:\n%w\n%w", safe, placeless), maskedWhole},
		"several causes under advice":     {fmt.Errorf("%w: retry", fmt.Errorf("%w: %w", placeless, safe)), maskedWhole},
		"joined errors under a name":      {fmt.Errorf("k.yaml: %w", errors.Join(safe, quoting)), "k.yaml: " + maskedMessage},
		"no place":                        {errors.New("hunter2 is wrong"), maskedWhole},
		"a place on a later line":         {errors.New("hunter2\na.yaml: is wrong"), maskedWhole},
	} {
		if got := MaskErrors("output", test.err, errors.Join(harmless)); got.Error() != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
	if err := MaskErrors("output", nil, harmless); err != nil {
		t.Errorf("no error has become %v", err)
	}
}
