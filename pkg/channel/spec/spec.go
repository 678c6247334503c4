// Package spec holds what a source says about an addon besides its objects. Every source format
// fills in the same types, and package channel returns them as parts of each addon.
package spec

import "errors"

// ErrStillLoading is what Options.Fetch returns for what it has stopped
// waiting for, and the error of a Loading addon that has never been loaded.
var ErrStillLoading = errors.New("is still being fetched or built")

// Form is how files make objects. The same files make others in another form, as
// when a base is there and the kustomization that patches it is not.
type Form string

// The forms. That of an addon with kustomizations also has a digest of their names.
const (
	FormFiles   Form = "files"
	FormBuilt   Form = "built"
	FormEntries Form = "entries"
)
