// Package errlist undoes errors.Join, so that each problem gets a line of its own.
package errlist

import "strings"

// Split returns the errors that have been joined in err, at any depth.
func Split(err error) []error {
	if err == nil {
		return nil
	}
	joined, isJoined := err.(interface{ Unwrap() []error })
	if !isJoined {
		return []error{err}
	}
	// An error made by fmt.Errorf with several %w unwraps in the same way, but it is one message and must stay
	// whole.
	if len(joined.Unwrap()) > 1 && !strings.Contains(err.Error(), "\n") {
		return []error{err}
	}
	var all []error
	for _, part := range joined.Unwrap() {
		all = append(all, Split(part)...)
	}
	return all
}
