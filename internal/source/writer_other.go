//go:build !linux

package source

import (
	"io/fs"
	"os"
)

// beingWritten cannot tell on this system.
func beingWritten(*os.File, fs.FileInfo) bool { return false }
