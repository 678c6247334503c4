package e2e

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func TestSignalsReachTheDaemonAsTheFirstProcessOfAContainer(t *testing.T) {
	w := newWorld(t)
	container := &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWPID | syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
	}
	probe := exec.Command(binary, "--version")
	probe.SysProcAttr = container
	if probe.Run() != nil {
		t.Skip("this machine does not allow a new PID namespace")
	}
	w.write("a.yaml", anchor)
	command := newCommand(w, binary, "run", w.dir, "--listen=", "--log-format", "json")
	command.SysProcAttr = container
	d := startProcess(w, command)
	d.awaitLog(passFinished)
	d.resync()
	d.stop()
}

func TestAWriterThatPausesWithTheFileOpenCostsNoObject(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", configMap("a"), configMap("b"))
	w.sync(0)
	file, err := os.Create(w.dir + "/a.yaml")
	must(t, err)
	_, err = file.WriteString(configMap("a"))
	must(t, err)
	longAgo := time.Now().Add(-time.Minute)
	must(t, os.Chtimes(file.Name(), longAgo, longAgo))
	w.sync(1, "--timeout", "1s").has("a.yaml is no longer open for writing")
	must(t, file.Close())
	w.sync(0).has("1 deleted")
}
