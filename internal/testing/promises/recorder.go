package promises

import (
	"cmp"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"time"
)

// Recorder collects the commands and the source snapshots of one test. It is safe for concurrent use.
type Recorder struct {
	mu           sync.Mutex
	commands     []*Command
	running      map[*Command]*source
	disturbances []time.Time
	files        fileStore
}

// summaryLine is the last line that a sync prints.
var summaryLine = regexp.MustCompile(`(?m)^channel \S+ at (\S+):`)

// Start notes that channeld is about to start. dir is the directory in which the test writes the source.
// Call the returned function with the process's output when the process has ended.
func (r *Recorder) Start(process *exec.Cmd, dir string) (ended func(output string)) {
	at := slices.IndexFunc(process.Args, func(arg string) bool {
		return slices.Contains([]Verb{Sync, Run, Rollback, Uninstall}, Verb(arg))
	})
	if at < 0 {
		return func(string) {}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	c := &Command{Verb: Verb(process.Args[at]), Started: time.Now()}
	r.commands = append(r.commands, c)
	if (c.Verb == Sync || c.Verb == Run) && at+1 < len(process.Args) {
		if r.running == nil {
			r.running = map[*Command]*source{}
		}
		r.running[c] = newSource(process, process.Args[at+1], dir)
		r.snapshot()
	}
	return func(output string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		c.Ended, c.Code = time.Now(), process.ProcessState.ExitCode()
		if match := summaryLine.FindStringSubmatch(output); match != nil {
			c.Revision = match[1]
		}
		r.snapshot()
		delete(r.running, c)
	}
}

// Edit calls a function that changes the source, and takes snapshots before and after it for the running commands.
// The recorder also notices changes that are made in other ways, but cannot tell as exactly when they were made.
func (r *Recorder) Edit(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.snapshot()
	change()
	r.snapshot()
}

// Disturb notes a fault or a signal that the test causes. The audit log shows neither.
func (r *Recorder) Disturb() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.disturbances = append(r.disturbances, time.Now())
}

// History joins the recorded commands with the writes of the audit log.
func (r *Recorder) History(writes []Write) *History {
	r.mu.Lock()
	defer r.mu.Unlock()
	commands := make([]*Command, len(r.commands))
	for i, c := range r.commands {
		commands[i] = new(*c)
		commands[i].Ended = cmp.Or(c.Ended, time.Now())
	}
	return NewHistory(writes, commands, slices.Clone(r.disturbances))
}

// snapshot reads the source of each running command. The caller holds mu.
func (r *Recorder) snapshot() {
	for c, source := range r.running {
		next := source.snapshot(&r.files)
		if last := len(c.Snapshots) - 1; last >= 0 && c.Snapshots[last].Digest == next.Digest {
			c.Snapshots[last].Last = next.Last
		} else {
			c.Snapshots = append(c.Snapshots, next)
		}
	}
}
