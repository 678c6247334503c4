package e2e

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

func TestSignalsReachTheDaemonAsTheFirstProcessOfAContainer(t *testing.T) {
	w := newWorld(t)
	container := &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWPID | syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
	}
	probe := exec.Command(binary, "--version")
	if probe.SysProcAttr = container; probe.Run() != nil {
		t.Skip("this machine does not allow a new PID namespace")
	}
	w.write("a.yaml", anchor)
	command := w.command(binary, "run", w.dir, "--listen=", "--log-format", "json")
	command.SysProcAttr = container
	d := w.start(command)
	d.awaitLog(passFinished)
	d.resync()
	d.stop()
}
