package manifest

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// directives maps each channeld.io annotation that a manifest may have to its legal values. nil allows any value.
var directives = map[string][]string{
	PruneAnnotation:         {PruneKeep, PruneAllow},
	ApplyAnnotation:         {ApplyCreateOnly, ApplyMerge},
	SubstituteAnnotation:    {SubstituteDisabled},
	RecreateAnnotation:      {"true", "false"},
	ReadyWhenAnnotation:     nil,
	DependsOnAnnotation:     nil,
	RollbackAfterAnnotation: nil,
	MigratesAnnotation:      {"true", "false"},
	IgnoreFieldsAnnotation:  nil,
}

var conditionType = regexp.MustCompile(`^[A-Za-z0-9][\w./-]*$`)

// checkDirectives refuses a misspelt channeld.io annotation. Such an annotation would silently leave an object
// without the protection that its author intended.
func checkDirectives(kind schema.GroupKind, annotations map[string]string) error {
	var problems []string
	for key, value := range annotations {
		if !strings.HasPrefix(key, "channeld.io/") {
			continue
		}
		if problem := problemWithDirective(kind, key, value); problem != "" {
			problems = append(problems, "annotation "+problem)
		}
	}
	if _, err := ParsePaths(annotations[IgnoreFieldsAnnotation]); err != nil {
		problems = append(problems, fmt.Sprintf("annotation %s: %v", IgnoreFieldsAnnotation, err))
	}
	return joinProblems(problems)
}

// problemWithDirective returns "" if the annotation is legal.
func problemWithDirective(kind schema.GroupKind, key, value string) string {
	legal, known := directives[key]
	switch {
	case key == SuspendAnnotation:
		// Once applied, this annotation would forbid the apply that removes it.
		return key + " is for the live object: remove it from the manifest"
	case key == ReadyWhenAnnotation && !conditionType.MatchString(value):
		return fmt.Sprintf("%s is %q: use %s, or the type of a condition, such as Ready", key, value, ReadyAlways)
	case key == ReadyWhenAnnotation && value != ReadyAlways && !HasHealth(kind):
		return fmt.Sprintf("%s: a %s is ready once it exists, and its conditions are not read", key, kind.Kind)
	case !known:
		return fmt.Sprintf("%q is none of %s", key, strings.Join(slices.Sorted(maps.Keys(directives)), ", "))
	case legal != nil && !slices.Contains(legal, value):
		return fmt.Sprintf("%s is %q: use %s", key, value, strings.Join(legal, " or "))
	}
	return ""
}

// joinProblems sorts problems that were found in map order, so that the same input always gives the same error.
func joinProblems(problems []string) error {
	if len(problems) == 0 {
		return nil
	}
	slices.Sort(problems)
	return errors.New(strings.Join(problems, "; "))
}

// ShortestRollbackAfter is the lowest legal value, so that a typo such as 5ms cannot roll back every change.
const ShortestRollbackAfter = time.Second

// ParseRollbackAfter parses a value of RollbackAfterAnnotation. It returns zero for "never".
func ParseRollbackAfter(text string) (time.Duration, error) {
	after, err := time.ParseDuration(text)
	if text != "never" && (err != nil || after < ShortestRollbackAfter) {
		const format = "the time before a rollback is %q: use one of at least %s, such as 5m, or never"
		return 0, fmt.Errorf(format, text, ShortestRollbackAfter)
	}
	return after, nil
}
