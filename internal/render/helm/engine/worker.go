package engine

import (
	"encoding/gob"
	"fmt"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"channeld.io/channeld/pkg/manifest"
)

// These are the limits on one chart. The time is processor time, so a busy machine breaks no chart.
const (
	maxTime   = 15 * time.Second
	maxMemory = 512 << 20
	maxOutput = manifest.MaxFileSize
)

// parent is the child's end of the pipes. It is a global variable because versionSet needs
// it, and a versionSet must be a plain list that can hold nothing else.
var parent link

type link struct {
	mu       sync.Mutex
	requests *gob.Decoder
	messages *gob.Encoder
	answers  map[Question][]byte
	// template is the file that is being rendered. Before the first template, it is the chart's path.
	template atomic.Pointer[string]
}

// ServeIfChild renders a chart and exits, if Render has started this process. Call it first in main.
func ServeIfChild() {
	if os.Getenv(workerVariable) == "" {
		return
	}
	parent = link{
		requests: gob.NewDecoder(os.Stdin),
		messages: gob.NewEncoder(os.Stdout),
		answers:  map[Question][]byte{},
	}
	var request Request
	exitOn(parent.requests.Decode(&request))
	parent.template.Store(&request.Path)
	// Most renders end before any garbage is worth collecting.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(maxMemory / 8)
	go enforceLimits()
	parent.finish(renderInChild(request))
}

// exitOn ends the child after an error on a pipe, which means that the parent no longer needs the child.
func exitOn(err error) {
	if err != nil {
		os.Exit(1)
	}
}

func (l *link) ask(question Question) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, asked := l.answers[question]; !asked {
		var reply answer
		exitOn(l.messages.Encode(message{Question: &question, Template: *l.template.Load()}))
		exitOn(l.requests.Decode(&reply))
		l.answers[question] = reply.Data
	}
	return l.answers[question]
}

func (l *link) finish(result *Result) {
	l.mu.Lock()
	exitOn(l.messages.Encode(message{Result: result}))
	os.Exit(0)
}

func enforceLimits() {
	memory := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/gc/cycles/total:gc-cycles"},
	}
	for range time.Tick(10 * time.Millisecond) {
		var usage syscall.Rusage
		exitOn(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		metrics.Read(memory)
		// The chart needs more than the first, low memory limit. With that limit the garbage
		// collector would run without a pause, so the usual settings are restored.
		if memory[2].Value.Uint64() > 0 {
			debug.SetGCPercent(100)
			debug.SetMemoryLimit(maxMemory)
		}
		var limit string
		switch {
		case memory[0].Value.Uint64()-memory[1].Value.Uint64() > maxMemory:
			limit = fmt.Sprintf("%d MiB of memory", maxMemory>>20)
		case time.Duration(usage.Utime.Nano()+usage.Stime.Nano()) > maxTime:
			limit = maxTime.String()
		default:
			continue
		}
		message := "rendering takes more than the limit of " + limit + ": does a template loop, or include itself?"
		parent.finish(failed(*parent.template.Load(), message))
	}
}

func failed(place, message string) *Result { return &Result{Faults: []Fault{{place, message}}} }
