package secrets

import (
	"errors"
	"slices"
	"strings"
)

const maskedMessage = "this fails, in words that may quote a sensitive value and so are not shown"

// Safe marks an error that is known to quote no value, so that MaskErrors lets it through.
// Code that wraps a safe error must add only names, and never a value.
func Safe(err error) error { return safeError{err} }

type safeError struct{ error }

func (e safeError) Unwrap() error { return e.error }

// MaskErrors hides the message of each error in err that may quote a sensitive value. An error is
// shown only if it is marked Safe, or if the render with placeholders has failed with the same words.
//
// A masked error keeps the place with which it begins, such as "a.yaml:3". If the error does
// not clearly begin with a place, file is named instead.
func MaskErrors(file string, err, fromPlaceholders error) error {
	harmless, errs := splitJoined(fromPlaceholders), splitJoined(err)
	for i, err := range errs {
		sameWords := func(other error) bool { return other.Error() == err.Error() }
		if !isSafe(err) && !slices.ContainsFunc(harmless, sameWords) {
			errs[i] = errors.New(placeOf(err, file) + ": " + maskedMessage)
		}
	}
	return errors.Join(errs...)
}

// splitJoined undoes errors.Join. Unlike errlist.Split, it never takes apart a message with
// several %w, even if the message has several lines: its parts need not begin with a place.
func splitJoined(err error) (errs []error) {
	if err == nil {
		return nil
	}
	if !isJoined(err) {
		return []error{err}
	}
	for _, part := range wrapped(err) {
		errs = append(errs, splitJoined(part)...)
	}
	return errs
}

// isJoined reports whether an error's message is nothing but the messages that it wraps, one to a line.
func isJoined(err error) bool {
	several, wrapsSeveral := err.(interface{ Unwrap() []error })
	if !wrapsSeveral {
		return false
	}
	joined := errors.Join(several.Unwrap()...)
	return joined != nil && joined.Error() == err.Error()
}

// wrapped returns the errors that err wraps directly.
func wrapped(err error) []error {
	if several, wrapsSeveral := err.(interface{ Unwrap() []error }); wrapsSeveral {
		return several.Unwrap()
	}
	if one := errors.Unwrap(err); one != nil {
		return []error{one}
	}
	return nil
}

// isSafe reports whether every cause of an error is marked Safe. errors.As would not do, because
// it is satisfied by one safe cause among several.
func isSafe(err error) bool {
	if _, marked := err.(safeError); marked { //nolint:errorlint // The causes are checked one by one below.
		return true
	}
	causes := wrapped(err)
	return len(causes) > 0 && !slices.ContainsFunc(causes, func(cause error) bool { return !isSafe(cause) })
}

// placeOf returns the text before an error's first colon, or file if that text may be more than a place.
func placeOf(err error, file string) string {
	place, _, hasPlace := strings.Cut(err.Error(), ": ")
	if !hasPlace || strings.Contains(place, "\n") || mixesCauses(err) {
		return file
	}
	return place
}

// mixesCauses reports whether an error contains a message with several %w. Such a message may
// begin with the words of a cause instead of a place.
func mixesCauses(err error) bool {
	causes := wrapped(err)
	return len(causes) > 1 && !isJoined(err) || slices.ContainsFunc(causes, mixesCauses)
}
