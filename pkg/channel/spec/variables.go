package spec

import (
	"io/fs"
	"strings"

	"channeld.io/channeld/pkg/manifest"
)

// Variables says where the values of ${NAME} come from.
type Variables struct {
	// Values override every source in From.
	Values map[string]string
	// From lists the sources of values. A later source overrides an earlier source.
	From []VariableSource
	// Files holds the files that From names.
	Files fs.FS
}

// VariableSource is a file if File is set, and otherwise a ConfigMap or a Secret.
type VariableSource struct {
	File   string
	Object manifest.ID
}

// String returns the source as a user writes it on the command line.
func (s VariableSource) String() string {
	if s.File != "" {
		return s.File
	}
	return strings.ToLower(s.Object.Kind) + "/" + s.Object.Namespace + "/" + s.Object.Name
}
