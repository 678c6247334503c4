package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

// process is a channeld that runs in the background.
type process struct {
	w       *world
	command *exec.Cmd
	logFile string
	ended   chan struct{}
}

// run starts a daemon on the world's source, at default settings unless args say otherwise.
func (w *world) run(args ...string) *process {
	w.Helper()
	return w.runOn(w.dir, args...)
}

// runBriskly starts a daemon for a test that is not about the prune delay.
func (w *world) runBriskly(args ...string) *process {
	w.Helper()
	return w.run(append(args, "--prune-delay", "200ms")...)
}

func (w *world) runOn(source string, args ...string) *process {
	w.Helper()
	daemon := []string{"run", source, "--listen", "127.0.0.1:0", "--log-format", "json", "-v", "1"}
	return w.start(w.command(daemonBinary, append(daemon, args...)...))
}

func (w *world) start(command *exec.Cmd) *process {
	w.Helper()
	p := &process{w: w, command: command, logFile: filepath.Join(w.TempDir(), "log"), ended: make(chan struct{})}
	log, err := os.Create(p.logFile)
	must(w, err)
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	noteEnd := w.auditor.noteStart(command, w.dir)
	must(w, command.Start())
	go func() {
		_ = command.Wait()                // ProcessState tells how it ended
		text, _ := os.ReadFile(p.logFile) // The cleanup reports a log that cannot be read.
		noteEnd(string(text))
		close(p.ended)
	}()
	w.Cleanup(func() {
		p.kill()
		text := p.log().text
		p.log().keepsSecrets()
		if strings.Contains(text, "DATA RACE") || strings.Contains(text, "panic: ") {
			w.Error("the process crashed")
		}
		if w.Failed() {
			w.Logf("the end of the log:\n%s", text[max(0, len(text)-6000):])
		}
	})
	return p
}

func (p *process) log() output {
	text, err := os.ReadFile(p.logFile)
	must(p.w, err)
	return output{w: p.w, text: string(text)}
}

func (p *process) count(text string) int { return strings.Count(p.log().text, p.w.expand(text)) }

func (p *process) awaitLog(text string) {
	p.w.Helper()
	p.w.eventually("the log has "+text, func() bool { return p.count(text) > 0 })
}

// after calls action, and then waits until the log has one more line with a text.
func (p *process) after(action func(), text string) {
	p.w.Helper()
	before := p.count(text)
	action()
	p.w.eventually("the log has another "+text, func() bool { return p.count(text) > before })
}

const (
	passFinished = `"msg":"Pass finished"`
	fullPass     = `"full":true`
)

func (p *process) signal(signal syscall.Signal) {
	p.w.Helper()
	p.w.auditor.Disturb()
	must(p.w, p.command.Process.Signal(signal))
}

// resync returns when a full pass that began after the call has finished.
func (p *process) resync() {
	p.w.Helper()
	p.after(func() { p.signal(syscall.SIGHUP) }, fullPass)
}

func (p *process) wait() output {
	p.w.Helper()
	p.w.eventually("the process ends", func() bool { return !p.running() })
	ended := p.log()
	ended.code = p.command.ProcessState.ExitCode()
	return ended
}

func (p *process) running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

func (p *process) stop() {
	p.w.Helper()
	p.signal(syscall.SIGTERM)
	p.wait().exits(0)
}

func (p *process) kill() {
	_ = p.command.Process.Kill() // The process may have ended already.
	<-p.ended
}

var servingAt = regexp.MustCompile(`"address":("[^"]+")`)

// request returns the answer of one of the daemon's endpoints. The HTTP status is in the field code.
func (p *process) request(method, path string) output {
	p.w.Helper()
	return p.requestAt(0, method, path, http.Header{})
}

// requestAt sends a request to the daemon's health and metrics endpoints (index 0) or to its webhook (index 1).
func (p *process) requestAt(index int, method, path string, header http.Header) output {
	p.w.Helper()
	p.w.eventually("it serves", func() bool { return p.count(`"msg":"Serving"`) > index })
	var address string
	must(p.w, json.Unmarshal([]byte(servingAt.FindAllStringSubmatch(p.log().text, -1)[index][1]), &address))
	request, err := http.NewRequestWithContext(p.w.Context(), method, "http://"+address+path, nil)
	must(p.w, err)
	request.Header = header
	return p.w.send(request)
}

// send returns the answer to a request. The HTTP status is in the field code.
func (w *world) send(request *http.Request) output {
	w.Helper()
	reply, err := http.DefaultClient.Do(request)
	must(w, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	must(w, err)
	return output{w: w, code: reply.StatusCode, text: string(body)}
}

func (p *process) get(path string) output {
	p.w.Helper()
	return p.request(http.MethodGet, path)
}
