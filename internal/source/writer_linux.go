package source

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// beingWritten reports whether a process that has just written to the file
// still has it open, as in `helm template > addon.yaml`. Linux refuses a read
// lease on such a file.
func beingWritten(file *os.File, info fs.FileInfo) bool {
	if time.Since(info.ModTime()).Abs() > writerWindow {
		return false
	}
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // closing the file would too
	}
	return errors.Is(err, unix.EAGAIN)
}
