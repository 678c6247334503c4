// Package spec holds what a source says about an addon besides its objects. Every source format
// fills in the same types, and package channel returns them as parts of each addon.
package spec

import "errors"

// ErrStillLoading is the error that channel.Options.Fetch returns when it stops waiting for a
// download. It is also the error of an addon whose first download or build has not finished.
var ErrStillLoading = errors.New("is still being fetched or built")

// SkippedSecret is the manifest.Object.Skip of the objects that channel.Options.SkipSecrets leaves out.
const SkippedSecret = "--skip-secrets"

// Form says how files are turned into objects. The same files give other objects in another
// form, for example when a base has arrived but the kustomization that patches it has not.
type Form string

// These are the forms. For an addon, FormBuilt is followed by a digest of the names of the
// addon's kustomizations and charts.
const (
	FormFiles   Form = "files"
	FormBuilt   Form = "built"
	FormEntries Form = "entries"
)
