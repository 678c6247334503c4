// Package filetree holds the files of a source in memory, unpacks archives, and sets the
// limits on the size of a source.
package filetree

import (
	"bytes"
	"fmt"
	"io"

	"channeld.io/channeld/pkg/manifest"
)

// These are the limits on a whole source. A single file may have [manifest.MaxFileSize] bytes.
const (
	// MaxSourceSize is the number of bytes in all files together.
	MaxSourceSize = 256 << 20
	// MaxEntries is the number of files and directories. The limit also ends a walk through
	// symbolic links, which can visit exponentially more entries than the tree holds.
	MaxEntries = 200_000
)

// maxNameLength is Linux's limit on the length of a path.
const maxNameLength = 4096

// These errors report input that is over a limit.
var (
	ErrFileTooLarge   = fmt.Errorf("larger than the limit of %d MiB a file", manifest.MaxFileSize>>20)
	ErrSourceTooLarge = fmt.Errorf("the source is larger than the limit of %d MiB", MaxSourceSize>>20)
	ErrTooManyEntries = fmt.Errorf("the source has more than the limit of %d files and directories", MaxEntries)
)

// ReadLimited reads the content of one file. It stops with ErrFileTooLarge as soon as the
// file is known to be too large. size is the size that the sender claims, or -1.
func ReadLimited(r io.Reader, size int64) ([]byte, error) {
	if size > manifest.MaxFileSize {
		return nil, ErrFileTooLarge
	}
	content := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := content.ReadFrom(io.LimitReader(r, manifest.MaxFileSize+1)); err != nil {
		return nil, err
	}
	if content.Len() > manifest.MaxFileSize {
		return nil, ErrFileTooLarge
	}
	return content.Bytes(), nil
}
