package testremote

import (
	"bytes"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"channeld.io/channeld/internal/testing/testcluster"
)

func program(t testing.TB, p testcluster.Program) string {
	t.Helper()
	path, err := p.Path(t.Context())
	must(t, err)
	return path
}

// run returns what a program has printed.
func run(t testing.TB, command *exec.Cmd) string {
	t.Helper()
	var complaints bytes.Buffer
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &complaints)
	}
	return strings.TrimSpace(string(output))
}

// freePort returns a free port for a program to listen on.
func freePort(t testing.TB) string {
	t.Helper()
	listener := listen(t)
	must(t, listener.Close())
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// daemon starts a program, waits until it listens on a port, and returns a Front for that port.
func daemon(t testing.TB, port string, command *exec.Cmd) *Front {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	command.Stdout, command.Stderr = log, log
	must(t, command.Start())
	running, ended := context.WithCancel(context.Background())
	go func() {
		defer ended()
		_ = command.Wait()
	}()
	t.Cleanup(func() {
		<-running.Done() // the test's context kills it
		_ = log.Close()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s:\n%s", command, text[max(0, len(text)-2000):])
		}
	})
	server := "127.0.0.1:" + port
	eventually(running, t, func(ctx context.Context) error {
		connection, err := (&net.Dialer{}).DialContext(ctx, "tcp", server)
		if err != nil {
			return err
		}
		return connection.Close()
	})
	return newFront(t, server)
}

func eventually(ctx context.Context, t testing.TB, try func(context.Context) error) {
	t.Helper()
	var last error
	const interval, timeout = 50 * time.Millisecond, 2 * time.Minute
	_ = wait.PollUntilContextTimeout(ctx, interval, timeout, true, func(ctx context.Context) (bool, error) {
		last = try(ctx)
		return last == nil, nil
	})
	must(t, last)
}

func writeFile(t testing.TB, name string, data []byte) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(file, data, 0o600))
	return file
}
