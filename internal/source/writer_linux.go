package source

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// networked are the file systems that refuse a lease even if nobody has the file open.
var networked = []uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}

// writerOf tells whether a process may still write to the file, as in `helm template > addon.yaml`. Linux refuses a
// read lease on such a file. It also refuses any lease on a file of another user, and the answer is then unknown.
func writerOf(file *os.File) writer {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // closing the file would also release the lease
		return writerAbsent
	}
	var system unix.Statfs_t
	if !errors.Is(err, unix.EAGAIN) || unix.Fstatfs(int(file.Fd()), &system) != nil {
		return writerUnknown
	}
	if !slices.Contains(networked, uint32(system.Type)) {
		return writerPresent
	}
	return writerUnknown
}
