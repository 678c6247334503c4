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
	w.t.Helper()
	return w.runOn(w.dir, args...)
}

// runBriskly starts a daemon for a test that is not about the prune delay.
func (w *world) runBriskly(args ...string) *process {
	w.t.Helper()
	return w.run(append(args, "--prune-delay", "200ms")...)
}

func (w *world) runOn(source string, args ...string) *process {
	w.t.Helper()
	daemon := []string{"run", source, "--listen", "127.0.0.1:0", "--log-format", "json", "-v", "1"}
	return startProcess(w, newCommand(w, daemonBinary, append(daemon, args...)...))
}

func startProcess(w *world, command *exec.Cmd) *process {
	w.t.Helper()
	p := &process{w: w, command: command, logFile: filepath.Join(w.t.TempDir(), "log"), ended: make(chan struct{})}
	log, err := os.Create(p.logFile)
	must(w.t, err)
	defer log.Close()
	command.Stdout, command.Stderr = log, log
	noteEnd := w.auditor.noteStart(command, w.dir)
	must(w.t, command.Start())
	go func() {
		_ = command.Wait()                // ProcessState tells how it ended
		text, _ := os.ReadFile(p.logFile) // The cleanup reports a log that cannot be read.
		noteEnd(string(text))
		close(p.ended)
	}()
	w.t.Cleanup(func() {
		p.kill()
		text := p.log().text
		p.log().keepsSecrets()
		if at := max(strings.Index(text, "DATA RACE"), strings.Index(text, "panic: ")); at >= 0 {
			w.t.Errorf("the process crashed:\n%.6000s", text[at:])
		}
		if w.t.Failed() {
			w.t.Logf("the end of the log:\n%s", text[max(0, len(text)-6000):])
		}
	})
	return p
}

func (p *process) log() output {
	text, err := os.ReadFile(p.logFile)
	must(p.w.t, err)
	return output{w: p.w, text: string(text)}
}

func (p *process) count(text string) int { return strings.Count(p.log().text, p.w.expand(text)) }

func (p *process) awaitLog(text string) {
	p.w.t.Helper()
	p.w.eventually("the log has "+text, func() bool { return p.count(text) > 0 })
}

// after calls action, and then waits until the log has one more line with a text.
func (p *process) after(action func(), text string) {
	p.w.t.Helper()
	before := p.count(text)
	action()
	p.w.eventually("the log has another "+text, func() bool { return p.count(text) > before })
}

const (
	passFinished = `"msg":"Pass finished"`
	fullPass     = `"full":true`
)

func (p *process) signal(signal syscall.Signal) {
	p.w.t.Helper()
	p.w.auditor.Disturb()
	must(p.w.t, p.command.Process.Signal(signal))
}

// resync returns when a full pass that began after the call has finished.
func (p *process) resync() {
	p.w.t.Helper()
	p.after(func() { p.signal(syscall.SIGHUP) }, fullPass)
}

func (p *process) wait() output {
	p.w.t.Helper()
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
	p.w.t.Helper()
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
	p.w.t.Helper()
	return p.requestAt(0, method, path, http.Header{})
}

// requestAt sends a request to the daemon's health and metrics endpoints (index 0) or to its webhook (index 1).
func (p *process) requestAt(index int, method, path string, header http.Header) output {
	p.w.t.Helper()
	p.w.eventually("it serves", func() bool { return p.count(`"msg":"Serving"`) > index })
	var address string
	must(p.w.t, json.Unmarshal([]byte(servingAt.FindAllStringSubmatch(p.log().text, -1)[index][1]), &address))
	request, err := http.NewRequestWithContext(p.w.t.Context(), method, "http://"+address+path, nil)
	must(p.w.t, err)
	request.Header = header
	return sendRequest(p.w, request)
}

// sendRequest returns the answer to a request. The HTTP status is in the field code.
func sendRequest(w *world, request *http.Request) output {
	w.t.Helper()
	reply, err := http.DefaultClient.Do(request)
	must(w.t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	must(w.t, err)
	return output{w: w, code: reply.StatusCode, text: string(body)}
}

func (p *process) get(path string) output {
	p.w.t.Helper()
	return p.request(http.MethodGet, path)
}
