//go:build !linux

package source

import "os"

// openForWriting cannot tell on this system.
func openForWriting(*os.File) bool { return false }
